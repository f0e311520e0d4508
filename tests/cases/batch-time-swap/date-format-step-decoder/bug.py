import torch
import torch.nn as nn
import torch.nn.functional as F


class Normaliser(nn.Module):
    def __init__(self, chars=14, d=16):
        super().__init__()
        self.emb = nn.Embedding(chars, d)
        self.enc = nn.GRU(d, d, batch_first=True)
        self.dec = nn.GRU(2 * d, d, batch_first=True)
        self.out = nn.Linear(d, chars)

    def forward(self, raw, iso):
        summary = self.enc(self.emb(raw))[1][0]
        state, logits = None, []
        for t in range(iso.size(1)):
            x = torch.cat([self.emb(iso[:, t]), summary], dim=-1)
            y, state = self.dec(x.unsqueeze(0), state)
            logits.append(self.out(y.squeeze()))
        return torch.stack(logits, dim=2)


torch.manual_seed(105)
model = Normaliser()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
batch_size = 11
for i in range(4):
    raw = torch.randint(1, 14, (batch_size, 8))
    iso = F.pad(raw.roll(4, dims=1), (1, 0))
    loss = F.cross_entropy(model(raw, iso[:, :-1]), iso[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(i, f"{loss.item():.4f}")
