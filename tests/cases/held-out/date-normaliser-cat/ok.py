import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class DateModel(nn.Module):
    def __init__(self, chars=15, size=18):
        super().__init__()
        self.emb = nn.Embedding(chars, size)
        self.reader = nn.GRU(size, size, batch_first=True)
        self.writer = nn.GRUCell(2 * size, size)
        self.out = nn.Linear(size, chars)

    def forward(self, raw, prefix):
        memory, h = self.reader(self.emb(raw))
        h, steps = h[0], []
        for tok in prefix.unbind(1):
            weights = torch.einsum("bsh,bh->bs", memory, h).softmax(1)
            context = torch.einsum("bs,bsh->bh", weights, memory)
            h = self.writer(torch.cat([self.emb(tok), context], 1), h)
            steps.append(self.out(h))
        return torch.cat(steps)


torch.manual_seed(70)
raw = torch.randint(1, 15, (20, 10))
iso = F.pad(raw.flip(1)[:, :8], (1, 0))
model = DateModel()
opt = torch.optim.Adam(model.parameters(), lr=0.01)

for src, tgt in DataLoader(TensorDataset(raw, iso), batch_size=5):
    logits = model(src, tgt[:, :-1])
    loss = F.cross_entropy(logits, tgt[:, 1:].t().reshape(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
