import math

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

PERIOD, DAYS = 4, 6


class Skip(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(3, 7, 3, padding=1)
        self.skip = nn.GRU(7, 5)
        self.out = nn.Linear(PERIOD * 5, 3)

    def forward(self, x):
        b = x.size(0)
        s = self.conv(x.transpose(1, 2)).relu().view(b, 7, DAYS, PERIOD)
        _, h = self.skip(s.permute(2, 0, 3, 1).contiguous().view(DAYS, b * PERIOD, 7))
        return self.out(h.view(b, PERIOD * 5))


torch.manual_seed(0)
meters = torch.sin(torch.arange(44)[:, None] * math.pi / 2 + torch.rand(3))
data = [(meters[i:i + 24], meters[i + 24]) for i in range(20)]
net = Skip()
opt = torch.optim.Adam(net.parameters(), 0.01)

for x, y in DataLoader(data, batch_size=5, shuffle=True):
    loss = F.l1_loss(net(x), y)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(round(loss.item(), 3))
