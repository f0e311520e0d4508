import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

QUANTILES = torch.tensor([0.1, 0.5, 0.9])


class DemandNet(nn.Module):
    def __init__(self, horizon):
        super().__init__()
        self.horizon = horizon
        self.encoder = nn.LSTM(1, 16, batch_first=True)
        self.decoder = nn.Linear(16, horizon * len(QUANTILES))

    def forward(self, history):
        _, (h, _) = self.encoder(history.unsqueeze(-1))
        return self.decoder(h).view(-1, self.horizon, len(QUANTILES))


def pinball(forecast, actual):
    miss = actual.unsqueeze(-1) - forecast
    return torch.maximum(QUANTILES * miss, (QUANTILES - 1) * miss).mean()


torch.manual_seed(27)
sales = torch.poisson(torch.rand(32, 1).expand(32, 22) * 5) / 5
net = DemandNet(horizon=8)
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for past, future in DataLoader(TensorDataset(sales[:, :14], sales[:, 14:]), batch_size=8):
    loss = pinball(net(past), future)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"pinball {loss.item():.4f}")
