from dataclasses import dataclass

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


@dataclass
class Args:
    tracks: int = 60
    history: int = 16
    batch_size: int = 16
    dim: int = 20


class NextTrack(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.items = nn.Embedding(args.tracks, args.dim)
        self.gru = nn.GRU(args.dim, args.dim, batch_first=True)

    def forward(self, played):
        out, _ = self.gru(self.items(played))
        taste = out[:, -1]
        return taste @ self.items.weight.T


args = Args()
torch.manual_seed(6)
plays = (torch.randint(args.tracks, (64, 1)) + torch.arange(args.history + 1)) % args.tracks
feed = DataLoader(TensorDataset(plays[:, :-1], plays[:, -1]), args.batch_size, shuffle=True)
rec = NextTrack(args)
opt = torch.optim.Adagrad(rec.parameters(), lr=0.05)
for played, following in feed:
    loss = F.cross_entropy(rec(played), following)
    rec.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.3f}")
