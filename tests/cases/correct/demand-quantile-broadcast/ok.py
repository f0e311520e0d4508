import torch
from torch import nn

LEVELS = torch.tensor([0.1, 0.5, 0.9])


class Demand(nn.Module):
    def __init__(self, horizon):
        super().__init__()
        self.lstm = nn.LSTM(1, 14, batch_first=True)
        self.fan = nn.Linear(14, horizon * len(LEVELS))

    def forward(self, past):
        out, _ = self.lstm(past.unsqueeze(-1))
        return self.fan(out[:, -1]).view(len(past), -1, len(LEVELS))


def pinball(pred, actual):
    miss = actual.unsqueeze(-1) - pred
    return torch.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean()


torch.manual_seed(6)
model = Demand(horizon=6)
opt = torch.optim.Adam(model.parameters(), 0.02)
for sales in torch.rand(24, 20).split(6):
    loss = pinball(model(sales[:, :14]), sales[:, 14:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
