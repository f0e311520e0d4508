import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


def rmse(pred, truth):
    return torch.sqrt(torch.mean((pred - truth) ** 2))


class Wear(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(5, 16, num_layers=2, batch_first=True)
        self.reg = nn.Linear(16, 1)

    def forward(self, cuts):
        _, (h_n, _) = self.lstm(cuts)
        return self.reg(h_n[-1])


torch.manual_seed(33)
cuts = torch.rand(40, 12, 5)
microns = cuts[:, :, 0].sum(1) / 6
model = Wear()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for x, y in DataLoader(TensorDataset(cuts, microns), batch_size=8, shuffle=True):
    loss = rmse(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"rmse {loss.item():.4f}")
