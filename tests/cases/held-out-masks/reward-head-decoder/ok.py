import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

rs = np.random.RandomState(1)
torch.manual_seed(1)
PAD = 39


def replies(n, lo, hi):
    rows = [rs.randint(lo, hi, rs.randint(4, 12)).tolist() for _ in range(n)]
    w = max(map(len, rows))
    return torch.tensor([r + [PAD] * (w - len(r)) for r in rows])


class Reward(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok = nn.Embedding(40, 16)
        self.pos = nn.Embedding(12, 16)
        self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
        self.score = nn.Linear(16, 1)

    def forward(self, ids):
        n, w = ids.shape
        ahead = torch.ones(w, w, dtype=torch.bool).triu(1)
        h = self.block(self.tok(ids) + self.pos(torch.arange(w)), src_mask=ahead, src_key_padding_mask=ids == PAD)
        r = self.score(h).squeeze(-1)
        return r[torch.arange(n), (ids != PAD).sum(1) - 1]


rm = Reward()
opt = torch.optim.AdamW(rm.parameters(), lr=3e-3)
for it in range(4):
    good, bad = replies(6, 0, 25), replies(6, 14, 39)
    loss = -F.logsigmoid(rm(good) - rm(bad)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(it, round(loss.item(), 5))
