import math

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal
from torch.utils.data import DataLoader

K, VOCAB, H = 3, 19, 12


class Iwae(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(VOCAB, 8)
        self.enc = nn.GRU(8, H // 2, batch_first=True, bidirectional=True)
        self.post = nn.Linear(H, 8)
        self.seed = nn.Linear(4, H)
        self.dec = nn.GRU(8, H, batch_first=True)
        self.out = nn.Linear(H, VOCAB)

    def forward(self, line):
        _, h = self.enc(self.emb(line))
        mu, log_sd = self.post(torch.cat(tuple(h), dim=1)).chunk(2, dim=1)
        q = Normal(mu, log_sd.exp())
        z = q.rsample((K,))
        tiled = line.repeat(K, 1)
        y, _ = self.dec(self.emb(tiled[:, :-1]), self.seed(z).view(1, -1, H))
        nll = F.cross_entropy(self.out(y).transpose(1, 2), tiled[:, 1:], reduction="none")
        log_w = (Normal(0.0, 1.0).log_prob(z) - q.log_prob(z)).sum(-1) - nll.sum(1).view(K, -1)
        return (math.log(K) - log_w.logsumexp(0)).mean()


torch.manual_seed(207)
model = Iwae()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for line in DataLoader(torch.randint(VOCAB, (20, 9)), batch_size=5):
    bound = model(line)
    opt.zero_grad()
    bound.backward()
    opt.step()
    print(f"{bound.item():.3f}")
