import torch
from torch import nn
from torch.utils.data import DataLoader

QUANTILES = torch.tensor([0.1, 0.5, 0.9])


def pinball(fan, actual):
    gap = actual.unsqueeze(-1) - fan
    return torch.maximum(QUANTILES * gap, (QUANTILES - 1) * gap).mean()


class Fan(nn.Module):
    def __init__(self, horizon):
        super().__init__()
        self.horizon = horizon
        self.lstm = nn.LSTM(1, 14, batch_first=True)
        self.mlp = nn.Linear(14, horizon * len(QUANTILES))

    def forward(self, sales):
        out, _ = self.lstm(sales[..., None])
        return self.mlp(out[:, -1]).view(-1, self.horizon, len(QUANTILES))


torch.manual_seed(12)
sales = torch.poisson(torch.rand(24, 1).expand(24, 22) * 5)
model = Fan(6)
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for rows in DataLoader(sales, batch_size=6):
    loss = pinball(model(rows[:, :16]), rows[:, 16:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"pinball {loss.item():.4f}")
