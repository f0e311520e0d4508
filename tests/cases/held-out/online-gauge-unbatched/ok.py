import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Gauge(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 12, num_layers=2, batch_first=True)
        self.out = nn.Linear(12, 2)

    def forward(self, chunk, state):
        y, state = self.lstm(chunk, state)
        return self.out(y), tuple(s.detach() for s in state)


torch.manual_seed(51)
hours = np.arange(65)
record = torch.tensor(np.stack([np.sin(hours / 5), np.cos(hours / 9)], 1), dtype=torch.float32)
gauge = Gauge()
opt = torch.optim.Adam(gauge.parameters(), 0.01)
state = (torch.zeros(2, 12), torch.zeros(2, 12))

for now, later in DataLoader(TensorDataset(record[:-1], record[1:]), batch_size=16):
    pred, state = gauge(now, state)
    loss = F.mse_loss(pred, later)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(round(loss.item(), 3))
