import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

LOOKBACK = 18


def windows(series):
    xs = [series[i:i + LOOKBACK] for i in range(len(series) - LOOKBACK)]
    return torch.tensor(np.array(xs)).float(), torch.tensor(series[LOOKBACK:]).float()


class Solar(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 16)
        self.linear = nn.Linear(16, 1)

    def forward(self, x):
        seq = x.t().unsqueeze(-1)
        out, _ = self.lstm(seq)
        return self.linear(out[-1]).view(-1)


torch.manual_seed(24)
X, Y = windows(np.maximum(0, np.sin(np.arange(68) / 3.8)))
net = Solar()
optimiser = torch.optim.Adam(net.parameters(), lr=0.01)

for start in range(0, len(X), 10):
    loss = F.mse_loss(net(X[start:start + 10]), Y[start:start + 10])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(round(loss.item(), 3))
