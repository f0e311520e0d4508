import math

import torch
import torch.nn as nn
from torch.utils.data import DataLoader


class Pen(nn.Module):
    def __init__(self, k=5):
        super().__init__()
        self.k = k
        self.lstm = nn.LSTM(2, 16)
        self.params = nn.Linear(16, 3 * k)

    def forward(self, strokes):
        p = self.params(self.lstm(strokes)[0]).unflatten(-1, (self.k, 3))
        return p[..., 0].log_softmax(2), p[..., 1:]


def mixture_nll(log_pi, mu, target):
    log_p = -0.5 * (target.unsqueeze(2) - mu).pow(2).sum(-1) - math.log(2 * math.pi)
    return -(log_pi + log_p).logsumexp(2).mean()


torch.manual_seed(60)
sketches = list(torch.randn(20, 12, 2))
pen = Pen()
opt = torch.optim.Adam(pen.parameters(), 0.01)

for s in DataLoader(sketches, batch_size=5, collate_fn=lambda b: torch.stack(b, 1)):
    loss = mixture_nll(*pen(s[:-1]), s[1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
