import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def rmse(pred, truth):
    return torch.sqrt(((pred - truth) ** 2).mean())


class Lifetime(nn.Module):
    def __init__(self, sensors):
        super().__init__()
        self.lstm = nn.LSTM(sensors, 16, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 1))

    def forward(self, cycles):
        _, (h, _) = self.lstm(cycles)
        return self.mlp(h[-1])


torch.manual_seed(37)
remaining = torch.rand(40)
cycles = torch.randn(40, 13, 6) * 0.2 + remaining[:, None, None]
model = Lifetime(6)
opt = torch.optim.Adam(model.parameters(), lr=0.03)

for x, y in DataLoader(TensorDataset(cycles, remaining), batch_size=10, shuffle=True):
    loss = rmse(model(x), y)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
