import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Climate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 12, batch_first=True)
        self.head = nn.Linear(12, 2)

    def forward(self, readings):
        _, h = self.gru(readings)
        return self.head(h[-1])


def train_epoch(model, loader, opt):
    for readings, target in loader:
        loss = (model(readings) - target).abs().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        print("train loss: %.3f" % loss.item())


torch.manual_seed(90)
logs = torch.randn(30, 11, 4).cumsum(1) / 3
model = Climate()
loader = DataLoader(TensorDataset(logs[:, :-1], logs[:, -1, :2]), batch_size=6)
train_epoch(model, loader, torch.optim.Adam(model.parameters(), 0.01))
