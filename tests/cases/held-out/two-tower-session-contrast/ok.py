import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Towers(nn.Module):
    def __init__(self, items):
        super().__init__()
        self.item = nn.Embedding(items, 12)
        self.history = nn.GRU(12, 12, batch_first=True)

    def forward(self, clicks, bought):
        _, h = self.history(self.item(clicks))
        users = F.normalize(h.squeeze(0), dim=1)
        return users @ F.normalize(self.item(bought), dim=1).T / 0.2


torch.manual_seed(36)
sessions = torch.randint(70, (32, 9))
towers = Towers(70)
opt = torch.optim.Adam(towers.parameters(), lr=0.01)

for s in DataLoader(sessions, batch_size=8, shuffle=True):
    sim = towers(s[:, :-1], s[:, -1])
    by_user = sim.log_softmax(1).diagonal().mean()
    by_item = sim.log_softmax(0).diagonal().mean()
    loss = -(by_user + by_item) / 2
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
