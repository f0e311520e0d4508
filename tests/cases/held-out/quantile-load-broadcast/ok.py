import torch
import torch.nn as nn
from torch.utils.data import DataLoader

QUANTILES = torch.tensor([0.1, 0.5, 0.9])


def pinball(pred, actual):
    err = actual.unsqueeze(-1) - pred
    return torch.maximum(QUANTILES * err, (QUANTILES - 1) * err).mean()


class Load(nn.Module):
    def __init__(self, horizon):
        super().__init__()
        self.gru = nn.GRU(1, 14, batch_first=True)
        self.head = nn.Linear(14, horizon * 3)

    def forward(self, past):
        _, h = self.gru(past[..., None])
        return self.head(h).view(len(past), -1, 3)


torch.manual_seed(94)
demand = torch.sin(torch.arange(51) / 4) + 0.1 * torch.randn(51)
model = Load(4)
opt = torch.optim.Adam(model.parameters(), 0.02)

for w in DataLoader(demand.unfold(0, 20, 1), batch_size=8, shuffle=True):
    loss = pinball(model(w[:, :16]), w[:, 16:])
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("train loss: %.3f" % loss.item())
