import torch
import torch.nn as nn
from torch.distributions import Normal
from torch.utils.data import DataLoader

K = 4


class PenModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 18)
        self.params = nn.Linear(18, K * 5)

    def forward(self, offsets):
        y, _ = self.lstm(offsets)
        p = self.params(y).unflatten(-1, (K, 5))
        return p[..., 0].log_softmax(2), p[..., 1:3], p[..., 3:].exp()


torch.manual_seed(123)
lines = [torch.randn(14, 2).cumsum(0) * 0.2 for _ in range(16)]
pen = PenModel()
opt = torch.optim.Adam(pen.parameters(), lr=0.01)
for ink in DataLoader(lines, batch_size=4, collate_fn=lambda rows: torch.stack(rows, dim=1)):
    log_pi, mu, sigma = pen(ink[:-1])
    log_p = Normal(mu, sigma).log_prob(ink[1:].unsqueeze(2)).sum(-1)
    nll = -torch.logsumexp(log_pi + log_p, dim=2).mean()
    opt.zero_grad()
    nll.backward()
    opt.step()
    print(f"nll {nll.item():.4f}")
