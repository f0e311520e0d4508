import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Gait(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(6)
        self.gru = nn.GRU(6, 15)
        self.who = nn.Linear(15, 4)

    def forward(self, x):
        x = x.transpose(0, 1)
        t, n = x.shape[:2]
        x = self.norm(x.reshape(t * n, -1)).view(t, n, -1)
        return self.who(self.gru(x)[0].mean(0))


torch.manual_seed(21)
rng = np.random.default_rng(21)
person = torch.arange(40) % 4
imu = torch.randn(40, 17, 6) + person[:, None, None]
net = Gait()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for x, y in DataLoader(TensorDataset(imu, person), batch_size=10, shuffle=True):
    lam = float(rng.beta(2, 2))
    logits = net(lam * x + (1 - lam) * x.flip(0))
    loss = lam * F.cross_entropy(logits, y) + (1 - lam) * F.cross_entropy(logits, y.flip(0))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{lam:.2f} {loss.item():.4f}")
