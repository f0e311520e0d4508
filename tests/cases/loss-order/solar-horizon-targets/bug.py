import math

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Irradiance(nn.Module):
    def __init__(self, units=12):
        super().__init__()
        self.encoder = nn.LSTM(1, units, batch_first=True)
        self.decoder = nn.LSTMCell(1, units)
        self.watts = nn.Linear(units, 1)

    def forward(self, past, horizon):
        _, (h, c) = self.encoder(past.unsqueeze(2))
        h, c, y = h[0], c[0], past[:, -1:]
        ahead = []
        for _ in range(horizon):
            h, c = self.decoder(y, (h, c))
            y = self.watts(h)
            ahead.append(y)
        return torch.stack(ahead)


torch.manual_seed(118)
sun = torch.sin(torch.arange(56) * math.pi / 12).clamp(min=0) + 0.05 * torch.rand(56)
spans = sun.unfold(0, 25, 1)
model = Irradiance()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for past, future in DataLoader(TensorDataset(spans[:, :20], spans[:, 20:]), batch_size=8, shuffle=True):
    forecast = model(past, future.size(1))
    loss = F.mse_loss(forecast.view_as(future), future)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
