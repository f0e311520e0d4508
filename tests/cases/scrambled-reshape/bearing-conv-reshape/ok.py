import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class WearEstimator(nn.Module):
    def __init__(self, axes=2, filters=6):
        super().__init__()
        self.filters = filters
        self.conv = nn.Conv1d(axes, filters, kernel_size=4, stride=2)
        self.gru = nn.GRU(filters, 16, batch_first=True)
        self.wear = nn.Linear(16, 1)

    def forward(self, vib):
        x = self.conv(vib).relu()
        x = x.transpose(1, 2)
        _, h = self.gru(x)
        return self.wear(h.squeeze(0))


torch.manual_seed(105)
rng = np.random.default_rng(105)
wear = rng.random((40, 1), dtype=np.float32)
vibration = rng.standard_normal((40, 2, 36), dtype=np.float32) * (0.5 + wear[:, :, None])
data = TensorDataset(torch.from_numpy(vibration), torch.from_numpy(wear))
model, mse = WearEstimator(), nn.MSELoss()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for vib, y in DataLoader(data, batch_size=8):
    loss = mse(model(vib), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"mse {loss.item():.5f}")
