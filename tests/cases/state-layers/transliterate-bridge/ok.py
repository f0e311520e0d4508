import torch
import torch.nn as nn
import torch.nn.functional as F


class Transliterator(nn.Module):
    def __init__(self):
        super().__init__()
        self.latin = nn.Embedding(26, 8)
        self.greek = nn.Embedding(24, 8)
        self.enc = nn.GRU(8, 15, bidirectional=True)
        self.dec = nn.GRU(8, 15)
        self.gen = nn.Linear(15, 24)

    def forward(self, src, tgt):
        _, summary = self.enc(self.latin(src))
        out, _ = self.dec(self.greek(tgt), summary.sum(0, keepdim=True))
        return self.gen(out)


torch.manual_seed(1)
model = Transliterator()
opt = torch.optim.SGD(model.parameters(), 0.3)
for _ in range(3):
    src = torch.randint(0, 26, (7, 4))
    tgt = src.flip(0) % 24
    loss = F.cross_entropy(model(src, tgt[:-1]).flatten(0, 1), tgt[1:].flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
