import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class Songs(Dataset):
    def __init__(self, n, beats=12):
        self.root = torch.randint(0, 12, (n, beats))
        triad = sum(F.one_hot((self.root + k) % 12, 12) for k in (0, 4, 7))
        self.chroma = triad + 0.2 * torch.randn(n, beats, 12)

    def __len__(self):
        return len(self.root)

    def __getitem__(self, i):
        return self.chroma[i], self.root[i]


torch.manual_seed(55)
ear = nn.GRU(12, 20, batch_first=True)
namer = nn.Linear(20, 12)
opt = torch.optim.Adam([{"params": ear.parameters()}, {"params": namer.parameters()}], 0.02)
for chroma, root in DataLoader(Songs(20), batch_size=5):
    heard, _ = ear(chroma)
    logits = namer(heard)
    loss = F.cross_entropy(logits.movedim(-1, 1), root)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f} acc {logits.argmax(2).eq(root).float().mean().item():.2f}")
