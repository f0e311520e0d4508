import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class DeepMarkov(nn.Module):
    def __init__(self):
        super().__init__()
        self.smoother = nn.GRU(4, 8, bidirectional=True, batch_first=True)
        self.posterior = nn.Linear(16, 3)
        self.prior = nn.GRU(3, 3, batch_first=True)
        self.emit = nn.Linear(3, 4)

    def forward(self, x):
        mu = self.posterior(self.smoother(x)[0])
        z = mu + torch.randn_like(mu)
        expected, _ = self.prior(F.pad(z[:, :-1], (0, 0, 1, 0)))
        return self.emit(z), 0.5 * (mu - expected).square().sum(-1).mean()


torch.manual_seed(16)
rolls = (torch.rand(20, 10, 4) < 0.3).float()
dmm = DeepMarkov()
opt = torch.optim.Adam(dmm.parameters(), 0.01)

for roll in DataLoader(rolls, batch_size=5):
    logits, kl = dmm(roll)
    loss = F.binary_cross_entropy_with_logits(logits, roll) + 0.1 * kl
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
