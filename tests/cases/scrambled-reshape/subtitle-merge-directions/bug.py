import torch
import torch.nn as nn
import torch.nn.functional as F


class Translator(nn.Module):
    layers, half = 2, 8

    def __init__(self, vocab):
        super().__init__()
        self.src, self.tgt = nn.Embedding(vocab, 10), nn.Embedding(vocab, 10)
        self.encoder = nn.LSTM(10, self.half, self.layers, bidirectional=True)
        self.decoder = nn.LSTM(10, 2 * self.half, self.layers)
        self.generator = nn.Linear(2 * self.half, vocab)

    def merge(self, s):
        bsz = s.size(1)
        return s.reshape(self.layers, bsz, -1)

    def forward(self, src, prev):
        _, (h, c) = self.encoder(self.src(src))
        out, _ = self.decoder(self.tgt(prev), (self.merge(h), self.merge(c)))
        return self.generator(out)


torch.manual_seed(106)
nmt = Translator(31)
opt = torch.optim.Adam(nmt.parameters(), lr=0.01)
for update in range(4):
    lines = [torch.randint(2, 31, (9,)) for _ in range(6)]
    src = torch.stack(lines, dim=1)
    tgt = torch.cat([torch.ones_like(src[:1]), src.flip(0)])
    loss = F.cross_entropy(nmt(src, tgt[:-1]).flatten(0, 1), tgt[1:].flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"| update {update} | loss {loss.item():.4f}")
