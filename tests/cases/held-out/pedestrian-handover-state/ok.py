import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Walker(nn.Module):
    def __init__(self, layers=4):
        super().__init__()
        self.observe = nn.GRU(2, 9, layers, batch_first=True)
        self.imagine = nn.GRU(2, 9, layers, batch_first=True)
        self.delta = nn.Linear(9, 2)

    def forward(self, seen, horizon):
        _, hidden = self.observe(seen)
        hidden = hidden.contiguous()
        out, _ = self.imagine(seen[:, -1:].expand(-1, horizon, -1), hidden)
        return seen[:, -1:] + self.delta(out).cumsum(1)


torch.manual_seed(64)
tracks = (torch.randn(16, 1, 2) + 0.2 * torch.randn(16, 13, 2)).cumsum(1)
walker = Walker()
opt = torch.optim.Adam(walker.parameters(), 0.01)

for track in DataLoader(tracks, batch_size=4, shuffle=True):
    loss = F.mse_loss(walker(track[:, :8], 5), track[:, 8:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
