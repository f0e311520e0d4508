import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

ALPHABET, H, Z = 18, 12, 5


class MolVAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.atoms = nn.Embedding(ALPHABET, 8)
        self.enc = nn.GRU(8, H, num_layers=2, bidirectional=True, batch_first=True)
        self.stats = nn.Linear(2 * H, 2 * Z)
        self.dec = nn.GRU(Z, H, batch_first=True)
        self.emit = nn.Linear(H, ALPHABET)

    def forward(self, mol):
        n, length = mol.shape
        _, hidden = self.enc(self.atoms(mol))
        top = hidden.view(2, 2, n, H)[-1]
        mu, logvar = self.stats(top.reshape(n, 2 * H)).chunk(2, dim=1)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        out, _ = self.dec(z.unsqueeze(1).repeat(1, length, 1))
        kl = -0.5 * (1 + logvar - mu ** 2 - logvar.exp()).sum(1).mean()
        return self.emit(out), kl


torch.manual_seed(21)
library = torch.randint(ALPHABET, (40, 14))
vae = MolVAE()
opt = torch.optim.Adam(vae.parameters(), lr=4e-3)
for mol in DataLoader(library, batch_size=10, shuffle=True):
    logits, kl = vae(mol)
    rec = F.cross_entropy(logits.transpose(1, 2), mol)
    opt.zero_grad()
    (rec + 0.1 * kl).backward()
    opt.step()
    print(f"rec {rec.item():.4f} kl {kl.item():.4f}")
