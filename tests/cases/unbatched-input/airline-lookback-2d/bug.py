import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset


class Passengers(Dataset):
    def __init__(self, lookback):
        t = np.arange(70)
        self.series = (0.01 * t + 0.3 * np.sin(t * np.pi / 6)).astype("float32")
        self.lookback = lookback

    def __len__(self):
        return len(self.series) - self.lookback

    def __getitem__(self, i):
        j = i + self.lookback
        return self.series[i:j], self.series[j:j + 1]


class AirModel(nn.Module):
    def __init__(self, lookback):
        super().__init__()
        self.lstm = nn.LSTM(lookback, 20, batch_first=True)
        self.linear = nn.Linear(20, 1)

    def forward(self, x):
        out, _ = self.lstm(x)
        return self.linear(out)


torch.manual_seed(7)
model = AirModel(6)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for window, nxt in DataLoader(Passengers(6), batch_size=16, shuffle=True):
    loss = nn.functional.mse_loss(model(window), nxt)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"rmse {loss.sqrt().item():.4f}")
