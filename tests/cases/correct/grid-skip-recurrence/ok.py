import math

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class SkipForecaster(nn.Module):
    def __init__(self, series, period):
        super().__init__()
        self.period = period
        self.conv = nn.Conv1d(series, 8, 3, padding=1)
        self.gru = nn.GRU(8, 10)
        self.skip = nn.GRU(8, 3)
        self.fc = nn.Linear(10 + 3 * period, series)

    def forward(self, x):
        n = x.size(0)
        c = F.relu(self.conv(x.transpose(1, 2)))
        _, r = self.gru(c.permute(2, 0, 1))
        s = c.view(n, 8, -1, self.period).permute(2, 0, 3, 1).contiguous()
        _, s = self.skip(s.view(-1, n * self.period, 8))
        return self.fc(torch.cat([r.squeeze(0), s.view(n, self.period * 3)], 1))


torch.manual_seed(9)
load = torch.sin(torch.arange(60.0)[:, None] * math.pi / 3 + torch.rand(5))
pairs = [(load[i:i + 24], load[i + 24]) for i in range(36)]
model = SkipForecaster(5, period=6)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for past, nxt in DataLoader(pairs, batch_size=9, shuffle=True):
    loss = F.mse_loss(model(past), nxt)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
