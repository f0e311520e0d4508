import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Gloss(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(32, 8)
        self.enc = nn.GRU(8, 6, 2, bidirectional=True)
        self.bridge = nn.Linear(12, 10)
        self.dec = nn.GRU(8, 10, 2)
        self.out = nn.Linear(10, 32)

    def forward(self, src, prev):
        _, h = self.enc(self.emb(src))
        h = h.view(2, 2, -1, 6).transpose(1, 2).contiguous().view(2, -1, 12)
        return self.out(self.dec(self.emb(prev), self.bridge(h).tanh())[0])


torch.manual_seed(11)
pairs = TensorDataset(torch.randint(32, (8, 7)), torch.randint(32, (8, 6)))
model = Gloss()
opt = torch.optim.Adam(model.parameters(), 0.01)

for src, tgt in DataLoader(pairs, batch_size=2):
    logits = model(src.t(), tgt.t()[:-1])
    loss = F.cross_entropy(logits.permute(1, 2, 0), tgt[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
