import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader

rng = np.random.default_rng(17)
torch.manual_seed(17)
MOTIFS = ["TAT", "GCG", "AAC"]
reads = ["".join(rng.choice(list("ACGT"), 26)) for _ in range(40)]
data = [(np.eye(4, dtype="float32")[["ACGT".index(c) for c in r]], np.float32([m in r for m in MOTIFS])) for r in reads]


class MotifNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.scan = nn.Conv1d(4, 12, 5, padding=2)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(12, 3))

    def forward(self, onehot):
        hits = torch.relu(self.scan(onehot.transpose(1, 2)))
        return self.head(hits.amax(dim=2))


net = MotifNet()
criterion = nn.BCEWithLogitsLoss(pos_weight=torch.full((3,), 2.0))
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for onehot, present in DataLoader(data, batch_size=10, shuffle=True):
    opt.zero_grad()
    loss = criterion(net(onehot), present)
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
