import random

import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset


class Clicks(Dataset):
    def __init__(self, n_sessions):
        self.sessions = [[random.randrange(30) for _ in range(9)] for _ in range(n_sessions)]

    def __len__(self):
        return len(self.sessions)

    def __getitem__(self, i):
        return self.sessions[i][:-1], self.sessions[i][-1]


class NextItem(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(30, 12)
        self.gru = nn.GRU(12, 12)

    def forward(self, clicks):
        out, _ = self.gru(self.items(clicks))
        return out[-1] @ self.items.weight.T


random.seed(35)
torch.manual_seed(35)
model = NextItem()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for history, bought in DataLoader(Clicks(32), batch_size=8):
    loss = nn.functional.cross_entropy(model(torch.stack(history)), bought)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
