import torch
from torch import nn


class IWAE(nn.Module):
    def __init__(self, k=3):
        super().__init__()
        self.k = k
        self.enc = nn.GRU(2, 10, batch_first=True)
        self.post = nn.Linear(10, 8)
        self.init = nn.Linear(4, 20)
        self.dec = nn.GRU(2, 10, 2, batch_first=True)
        self.mean = nn.Linear(10, 2)

    def forward(self, x):
        b = len(x)
        mu, log_sd = self.post(self.enc(x)[1].squeeze(0)).chunk(2, 1)
        eps = torch.randn(self.k, b, 4)
        z = mu + log_sd.exp() * eps
        h0 = torch.stack(self.init(z.view(self.k * b, 4)).chunk(2, dim=1))
        y, _ = self.dec(x[:, :-1].repeat(self.k, 1, 1), h0)
        miss = self.mean(y).view(self.k, b, -1, 2) - x[:, 1:]
        log_w = -0.5 * miss.square().sum((2, 3)) + (0.5 * (eps ** 2 - z ** 2) + log_sd).sum(2)
        return -log_w.logsumexp(0).mean()


torch.manual_seed(73)
vae = IWAE()
opt = torch.optim.Adam(vae.parameters(), 0.01)
for x in torch.randn(15, 9, 2).split(5):
    bound = vae(x)
    opt.zero_grad()
    bound.backward()
    opt.step()
    print(f"{bound.item():.4f}")
