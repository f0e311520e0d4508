import torch
import torch.nn as nn
import torch.nn.functional as F


class Normaliser(nn.Module):
    def __init__(self, chars=14, d=16):
        super().__init__()
        self.emb = nn.Embedding(chars, d)
        self.encoder = nn.GRU(d, d)
        self.decoder = nn.GRUCell(2 * d, d)
        self.energy = nn.Linear(d, 1, bias=False)
        self.emit = nn.Linear(d, chars)

    def forward(self, src, prev):
        memory, h = self.encoder(self.emb(src))
        h = h.squeeze(0)
        steps = []
        for token in prev:
            e = self.energy(torch.tanh(memory + h)).squeeze(2)
            align = F.softmax(e, dim=0)
            context = (align.unsqueeze(2) * memory).sum(0)
            h = self.decoder(torch.cat([self.emb(token), context], 1), h)
            steps.append(self.emit(h))
        return torch.stack(steps)


torch.manual_seed(5)
model = Normaliser()
opt = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(4):
    raw = torch.randint(1, 14, (10, 6))
    iso = torch.cat([torch.zeros(1, 6, dtype=torch.long), raw[6:], raw[:3]])
    loss = F.cross_entropy(model(raw, iso[:-1]).view(-1, 14), iso[1:].reshape(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
