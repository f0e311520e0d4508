import torch
import torch.nn as nn
from torch.distributions import Normal
from torch.utils.data import DataLoader

COMPONENTS = 5


class Scribe(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 16, batch_first=True)
        self.mdn = nn.Linear(16, COMPONENTS * 5)

    def forward(self, offsets):
        p = self.mdn(self.lstm(offsets)[0]).unflatten(-1, (COMPONENTS, 5))
        return p[..., 0].log_softmax(dim=2), p[..., 1:3], p[..., 3:].exp()


torch.manual_seed(216)
turn = torch.randn(20, 16).cumsum(1) * 0.4
ink = torch.stack([turn.cos(), turn.sin()], -1)
scribe = Scribe()
opt = torch.optim.RMSprop(scribe.parameters(), lr=3e-3)
for pen in DataLoader(ink, batch_size=5, shuffle=True):
    log_pi, mu, sigma = scribe(pen[:, :-1])
    log_n = Normal(mu, sigma).log_prob(pen[:, 1:].unsqueeze(2)).sum(-1)
    nll = -torch.logsumexp(log_pi + log_n, dim=2).mean()
    opt.zero_grad()
    nll.backward()
    opt.step()
    print(f"{nll.item():.4f}")
