import torch
import torch.nn as nn
import torch.nn.functional as F


class MolVAE(nn.Module):
    def __init__(self, symbols=18, hid=16, zdim=5, depth=2):
        super().__init__()
        self.hid, self.depth = hid, depth
        self.emb = nn.Embedding(symbols, 8)
        self.enc = nn.GRU(8, hid, batch_first=True)
        self.stats = nn.Linear(hid, 2 * zdim)
        self.expand = nn.Linear(zdim, depth * hid)
        self.dec = nn.GRU(8, hid, depth, batch_first=True)
        self.out = nn.Linear(hid, symbols)

    def forward(self, s):
        e = self.emb(s)
        mu, logvar = self.stats(self.enc(e)[1][0]).chunk(2, -1)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        h0 = self.expand(z).view(len(s), self.depth, self.hid).transpose(0, 1).contiguous()
        y, _ = self.dec(e[:, :-1], h0)
        kl = 0.5 * (mu ** 2 + logvar.exp() - logvar - 1).sum(1).mean()
        return self.out(y), kl


torch.manual_seed(4)
molecules = torch.randint(1, 18, (24, 13))
molecules[:, 0] = 0
vae = MolVAE()
opt = torch.optim.Adam(vae.parameters(), 0.01)
for k, batch in enumerate(molecules.split(6)):
    logits, kl = vae(batch)
    rec = F.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
    opt.zero_grad()
    (rec + 0.1 * k * kl).backward()
    opt.step()
    print(f"rec {rec.item():.4f} kl {kl.item():.4f}")
