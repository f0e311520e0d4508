import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Demand(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 14, batch_first=True)
        self.loc = nn.Linear(14, 1)
        self.scale = nn.Sequential(nn.Linear(14, 1), nn.Softplus())

    def forward(self, history):
        last = self.lstm(history.unsqueeze(-1))[0][:, -1]
        return torch.distributions.Normal(self.loc(last), self.scale(last))


torch.manual_seed(54)
sales = torch.rand(32, 1) * 3 + 0.2 * torch.randn(32, 13)
stores = DataLoader(TensorDataset(sales[:, :-1], sales[:, -1]), batch_size=8)
model = Demand()
opt = torch.optim.Adam(model.parameters(), 0.02)

for history, sold in stores:
    forecast = model(history)
    loss = -forecast.log_prob(sold.unsqueeze(1)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
