import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal
from torch.utils.data import DataLoader, TensorDataset


class Eta(nn.Module):
    def __init__(self):
        super().__init__()
        self.route = nn.GRU(4, 14, batch_first=True)
        self.loc = nn.Linear(14, 1)
        self.scale = nn.Linear(14, 1)

    def forward(self, legs):
        summary = self.route(legs)[0][:, -1]
        return Normal(self.loc(summary), F.softplus(self.scale(summary)) + 1e-3)


torch.manual_seed(119)
legs = torch.rand(45, 7, 4)
minutes = (legs[..., 0] / (1 + legs[..., 1])).sum(dim=1)
trips = DataLoader(TensorDataset(legs, minutes), batch_size=9, shuffle=True)

eta = Eta()
opt = torch.optim.Adam(eta.parameters(), lr=0.02)
for x, took in trips:
    nll = -eta(x).log_prob(took[:, None]).mean()
    opt.zero_grad()
    nll.backward()
    opt.step()
    print(f"nll {nll.item():.4f}")
