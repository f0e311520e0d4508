import numpy as np
import torch
from torch import nn

rng = np.random.default_rng(4)
torch.manual_seed(4)
SKILLS = 9


def students(k):
    ns = rng.integers(4, 15, k)
    q = np.zeros((k, ns.max()), dtype=np.int64)
    a = np.zeros_like(q)
    for i, n in enumerate(ns):
        q[i, :n] = rng.integers(1, SKILLS + 1, n)
        a[i, :n] = rng.random(n) < 1 - q[i, :n] / 12
    return torch.from_numpy(q), torch.from_numpy(a)


emb = nn.Embedding(2 * SKILLS + 1, 12, padding_idx=0)
lstm = nn.LSTM(12, 18, batch_first=True)
head = nn.Linear(18, SKILLS + 1)
opt = torch.optim.Adam([*emb.parameters(), *lstm.parameters(), *head.parameters()], lr=0.02)
bce = nn.BCEWithLogitsLoss()

for ep in range(5):
    q, a = students(7)
    h, _ = lstm(emb((q + SKILLS * a)[:, :-1]))
    z = head(h).gather(2, q[:, 1:, None]).squeeze(2)
    m = (q[:, 1:] > 0).float()
    err = bce(z, a[:, 1:].float())
    loss = (err * m).sum() / m.sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(ep, f"{loss.item():.5f}")
