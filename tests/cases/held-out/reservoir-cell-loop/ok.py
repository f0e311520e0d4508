import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class LevelModel(nn.Module):
    def __init__(self, width=12):
        super().__init__()
        self.cell = nn.GRUCell(3, width)
        self.readout = nn.Linear(width, 1)

    def forward(self, weather):
        h, levels = None, []
        for day in weather.unbind(1):
            h = self.cell(day, h)
            levels.append(self.readout(h))
        return torch.stack(levels, dim=1)


torch.manual_seed(34)
n_basins, n_days = 24, 15
weather = torch.rand(n_basins, n_days, 3)
level = (weather[..., :1] - 0.5).cumsum(1)
loader = DataLoader(TensorDataset(weather, level), batch_size=6, shuffle=True)
model = LevelModel()
opt = torch.optim.Adam(model.parameters(), lr=0.02)

for w, y in loader:
    loss = F.l1_loss(model(w), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
