import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Summariser(nn.Module):
    def __init__(self, vocab, d=12):
        super().__init__()
        self.emb = nn.Embedding(vocab, d)
        self.enc = nn.GRU(d, d, 2, bidirectional=True)
        self.dec = nn.GRU(2 * d, d, 2)
        self.out = nn.Linear(2 * d, vocab)

    def forward(self, src, tgt):
        memory, h = self.enc(self.emb(src))
        memory = sum(memory.chunk(2, dim=2))
        h = h[0::2] + h[1::2]
        context, rows = torch.zeros_like(memory[:1]), []
        for token in tgt.split(1):
            y, h = self.dec(torch.cat([self.emb(token), context], 2), h)
            align = F.softmax((y * memory).sum(2, keepdim=True), dim=0)
            context = (align * memory).sum(0, keepdim=True)
            rows.append(self.out(torch.cat([y, context], 2))[0])
        return torch.cat(rows)


torch.manual_seed(220)
model = Summariser(28)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for story in DataLoader(torch.randint(28, (8, 11)), batch_size=2):
    src = story.t()
    tgt = src[::2]
    loss = F.cross_entropy(model(src, tgt[:-1]), tgt[1:].reshape(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
