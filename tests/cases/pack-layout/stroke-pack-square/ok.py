import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader, Dataset

MAX_POINTS = 12


class Doodles(Dataset):
    def __init__(self, n):
        self.strokes = [torch.randn(5 + i % 8, 3) + i % 4 for i in range(n)]

    def __len__(self):
        return len(self.strokes)

    def __getitem__(self, i):
        s = self.strokes[i]
        return F.pad(s, (0, 0, 0, MAX_POINTS - len(s))), len(s), i % 4


class DoodleNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 20, batch_first=True)
        self.fc = nn.Linear(20, 4)

    def forward(self, points, counts):
        packed = pack_padded_sequence(points, counts, batch_first=True, enforce_sorted=False)
        _, h = self.gru(packed)
        return self.fc(h[0])


torch.manual_seed(110)
net = DoodleNet()
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for points, counts, label in DataLoader(Doodles(48), batch_size=12, shuffle=True):
    loss = F.cross_entropy(net(points, counts), label)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
