import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class RMSELoss(nn.Module):
    def forward(self, estimate, actual):
        return torch.sqrt(torch.mean((estimate - actual) ** 2))


class RemainingLife(nn.Module):
    def __init__(self, sensors):
        super().__init__()
        self.lstm = nn.LSTM(sensors, 16, batch_first=True)
        self.reg = nn.Linear(16, 1)

    def forward(self, cycles):
        _, (h, _) = self.lstm(cycles)
        return self.reg(h[-1])


torch.manual_seed(31)
readings = torch.randn(40, 15, 6)
life = readings[:, -4:, 1].sum(1)
model, rmse = RemainingLife(6), RMSELoss()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for cycles, rul in DataLoader(TensorDataset(readings, life), batch_size=10):
    opt.zero_grad()
    loss = rmse(model(cycles), rul)
    loss.backward()
    opt.step()
    print(f"rmse {loss.item():.4f}")
