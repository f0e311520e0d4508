import numpy as np
import torch
import torch.nn as nn
from torch.nn.utils.rnn import pad_sequence

np.random.seed(19)
torch.manual_seed(19)


def get(k):
    xs, ys = [], []
    for _ in range(k):
        r = np.random.gamma(2.0, 0.5, (np.random.randint(7, 18), 2))
        lv = np.convolve(r[:, 0], [0.5, 0.3, 0.2])[:len(r)]
        xs.append(torch.tensor(r, dtype=torch.float32))
        ys.append(torch.tensor(lv, dtype=torch.float32))
    return pad_sequence(xs), pad_sequence(ys, padding_value=-1.0)


g = nn.GRU(2, 10, batch_first=True)
f = nn.Linear(10, 1)
o = torch.optim.Adam([*g.parameters(), *f.parameters()], 0.03)
for i in range(6):
    x, y = get(5)
    p = f(g(x)[0]).squeeze(-1)
    k = y >= 0
    l = ((p[k] - y[k]) ** 2).mean()
    o.zero_grad()
    l.backward()
    o.step()
    print(i, l.item())
