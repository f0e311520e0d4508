import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

BARS, BEATS, DRUMS = 4, 4, 9


class GrooveVAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(DRUMS + 1, 6)
        self.enc = nn.GRU(6, 8, batch_first=True, bidirectional=True)
        self.posterior = nn.Linear(16, 10)
        self.conductor = nn.GRU(5, 12, batch_first=True)
        self.bar = nn.GRU(6, 12, batch_first=True)
        self.hit = nn.Linear(12, DRUMS)

    def forward(self, groove):
        _, h = self.enc(self.emb(groove))
        mu, logvar = self.posterior(torch.cat([h[0], h[1]], 1)).chunk(2, 1)
        z = mu + torch.randn_like(mu) * torch.exp(logvar / 2)
        plan, _ = self.conductor(z.unsqueeze(1).repeat(1, BARS, 1))
        previous = F.pad(groove.view(-1, BEATS)[:, :-1], (1, 0), value=DRUMS)
        y, _ = self.bar(self.emb(previous), plan.reshape(1, -1, 12))
        kl = 0.5 * (mu ** 2 + logvar.exp() - logvar - 1).mean()
        return self.hit(y).view(len(groove), BARS * BEATS, DRUMS), kl


torch.manual_seed(130)
vae = GrooveVAE()
opt = torch.optim.Adam(vae.parameters(), lr=0.01)
for groove in DataLoader(torch.randint(DRUMS, (16, BARS * BEATS)), batch_size=4):
    logits, kl = vae(groove)
    loss = F.cross_entropy(logits.transpose(1, 2), groove) + kl
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"elbo {-loss.item():.4f}")
