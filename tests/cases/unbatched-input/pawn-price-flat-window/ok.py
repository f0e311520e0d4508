import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset

LAGS = 9


class Prices(Dataset):
    def __init__(self):
        self.close = np.random.RandomState(113).randn(57).cumsum().astype(np.float32) / 4

    def __len__(self):
        return len(self.close) - LAGS

    def __getitem__(self, i):
        return self.close[i:i + LAGS], self.close[i + LAGS]


class Predictor(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(LAGS, 20, batch_first=True)
        self.linear = nn.Linear(20, 1)

    def forward(self, x):
        out, _ = self.lstm(x.unsqueeze(1))
        return self.linear(out).flatten()


torch.manual_seed(113)
predictor = Predictor()
loss_fn = nn.MSELoss()
opt = torch.optim.Adam(predictor.parameters(), lr=0.01)
for lags, tomorrow in DataLoader(Prices(), batch_size=12, shuffle=True):
    loss = loss_fn(predictor(lags), tomorrow)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
