import random

import torch
import torch.nn as nn
import torch.nn.functional as F

random.seed(2)
torch.manual_seed(2)
playlists = [random.sample(range(45), 10) for _ in range(24)]


class NextTrack(nn.Module):
    def __init__(self, tracks, dim, both_ways):
        super().__init__()
        self.track = nn.Embedding(tracks, dim)
        self.gru = nn.GRU(dim, dim, batch_first=True, bidirectional=both_ways)
        self.merge = nn.Linear(dim * (2 if both_ways else 1), dim)

    def forward(self, history):
        taste, _ = self.gru(self.track(history))
        return self.merge(taste) @ self.track.weight.T


rec = NextTrack(45, 12, both_ways=True)
opt = torch.optim.Adagrad(rec.parameters(), lr=0.05)
for i in range(0, len(playlists), 6):
    group = playlists[i:i + 6]
    heard = torch.tensor([p[:-1] for p in group])
    upcoming = torch.tensor([p[1:] for p in group])
    loss = F.cross_entropy(rec(heard).transpose(1, 2), upcoming)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
