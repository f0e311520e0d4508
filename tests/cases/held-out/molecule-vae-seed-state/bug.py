import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

LAYERS, HID, TOKENS = 2, 14, 22


class MolVAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(TOKENS, 8)
        self.enc = nn.GRU(8, HID, batch_first=True)
        self.stats = nn.Linear(HID, 10)
        self.expand = nn.Linear(5, LAYERS * HID)
        self.dec = nn.GRU(8, HID, LAYERS, batch_first=True)
        self.out = nn.Linear(HID, TOKENS)

    def forward(self, smiles):
        e = self.emb(smiles)
        mu, logvar = self.stats(self.enc(e)[1][0]).chunk(2, -1)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        h0 = self.expand(z).view(LAYERS, -1, HID)
        y, _ = self.dec(e[:, :-1], h0)
        return self.out(y), -0.5 * (1 + logvar - mu ** 2 - logvar.exp()).mean()


torch.manual_seed(85)
vae = MolVAE()
opt = torch.optim.Adam(vae.parameters(), 3e-3)

for smiles in DataLoader(torch.randint(TOKENS, (24, 12)), batch_size=6):
    logits, kl = vae(smiles)
    loss = F.cross_entropy(logits.transpose(1, 2), smiles[:, 1:]) + 0.1 * kl
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
