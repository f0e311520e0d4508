import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(15)
vitals, profile = torch.randn(12, 10, 4), torch.randn(12, 6)
stay = vitals[:, -1, 0] + profile[:, 0]


class LengthOfStay(nn.Module):
    def __init__(self, layers=3, size=14):
        super().__init__()
        self.seeds = nn.ModuleList(nn.Linear(6, size) for _ in range(layers))
        self.gru = nn.GRU(4, size, layers, batch_first=True)
        self.days = nn.Linear(size, 1)

    def forward(self, vitals, profile):
        start = torch.stack([seed(profile).tanh() for seed in self.seeds], dim=1)
        out, _ = self.gru(vitals, start)
        return self.days(out[:, -1])[:, 0]


net = LengthOfStay()
opt = torch.optim.Adam(net.parameters(), 0.01)
for v, p, y in DataLoader(TensorDataset(vitals, profile, stay), batch_size=3):
    loss = F.smooth_l1_loss(net(v, p), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
