import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset


class Irradiance(Dataset):
    def __init__(self, span=16):
        noise = np.random.default_rng(59).normal(0, 0.1, (120, 2))
        self.values = torch.tensor(np.sin(np.arange(120) / 4)[:, None] + noise, dtype=torch.float32)
        self.span = span

    def __len__(self):
        return 24

    def __getitem__(self, k):
        piece = self.values[4 * k:4 * k + self.span + 1]
        return piece[:-1], piece[1:]


class Nowcast(nn.Module):
    def __init__(self, directions):
        super().__init__()
        self.lstm = nn.LSTM(2, 10, batch_first=True, bidirectional=directions == 2)
        self.fc = nn.Linear(10 * directions, 2)

    def forward(self, x):
        return self.fc(self.lstm(x)[0])


torch.manual_seed(59)
model = Nowcast(directions=2)
opt = torch.optim.Adam(model.parameters(), 0.02)
for now, later in DataLoader(Irradiance(), batch_size=6, shuffle=True):
    loss = nn.functional.mse_loss(model(now), later)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
