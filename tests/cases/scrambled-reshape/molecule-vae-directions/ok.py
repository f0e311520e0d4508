import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

ATOMS, HID, LATENT, LAYERS = 22, 18, 6, 2


class MolVAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(ATOMS, 10)
        self.enc = nn.GRU(10, HID, LAYERS, batch_first=True, bidirectional=True)
        self.stats = nn.Linear(2 * HID, 2 * LATENT)
        self.dec = nn.GRU(10 + LATENT, HID, batch_first=True)
        self.out = nn.Linear(HID, ATOMS)

    def encode(self, smiles):
        n = smiles.size(0)
        _, h = self.enc(self.emb(smiles))
        top = h.view(LAYERS, 2, n, HID)[-1]
        summary = top.transpose(0, 1).reshape(n, 2 * HID)
        return self.stats(summary).chunk(2, dim=-1)

    def forward(self, smiles):
        mu, logvar = self.encode(smiles)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        prev = self.emb(smiles[:, :-1])
        y, _ = self.dec(torch.cat([prev, z[:, None].expand(-1, prev.size(1), -1)], -1))
        kl = -0.5 * (1 + logvar - mu ** 2 - logvar.exp()).sum(1).mean()
        return self.out(y), kl


torch.manual_seed(4)
library = torch.randint(ATOMS, (32, 13))
vae = MolVAE()
opt = torch.optim.Adam(vae.parameters(), lr=3e-3)
for smiles in DataLoader(library, batch_size=8, shuffle=True):
    logits, kl = vae(smiles)
    rec = F.cross_entropy(logits.flatten(0, 1), smiles[:, 1:].flatten())
    opt.zero_grad()
    (rec + 0.1 * kl).backward()
    opt.step()
    print(f"rec {rec.item():.4f} kl {kl.item():.4f}")
