import numpy as np
import torch
import torch.nn as nn

np.random.seed(48)
torch.manual_seed(48)


def data(n):
    L = np.random.randint(2, 12, n)
    x = np.full((n, L.max(), 4), -9.0, dtype=np.float32)
    y = np.zeros(n, dtype=np.float32)
    for i in range(n):
        x[i, :L[i]] = np.random.randn(L[i], 4)
        y[i] = x[i, :L[i], 0].sum() > 0
    return torch.tensor(x), torch.tensor(L), torch.tensor(y)


cell, fc = nn.LSTMCell(4, 13), nn.Linear(13, 1)
opt = torch.optim.Adam(list(cell.parameters()) + list(fc.parameters()), lr=0.02)
for it in range(5):
    x, L, y = data(6)
    h, c = torch.zeros(6, 13), torch.zeros(6, 13)
    hs = []
    for t, xt in enumerate(x.unbind(1)):
        h2, c2 = cell(xt, (h, c))
        g = (t < L).float()[:, None]
        h, c = g * h2 + (1 - g) * h, g * c2 + (1 - g) * c
        hs.append(h)
    p = torch.sigmoid(fc(torch.stack(hs, 1)[:, -1]))[:, 0]
    loss = nn.functional.binary_cross_entropy(p, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(it, loss.item())
