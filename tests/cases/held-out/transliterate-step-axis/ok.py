import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Transliterator(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(26, 9)
        self.enc = nn.GRU(9, 14, batch_first=True)
        self.dec = nn.GRU(23, 14, batch_first=True)
        self.out = nn.Linear(14, 26)

    def forward(self, src, prev):
        context = self.enc(self.emb(src))[1][-1]
        h, logits = None, []
        for t in range(prev.size(1)):
            step = torch.cat([self.emb(prev[:, t]), context], -1).unsqueeze(1)
            y, h = self.dec(step, h)
            logits.append(self.out(y.squeeze(1)))
        return torch.stack(logits, 2)


torch.manual_seed(58)
latin = torch.randint(1, 26, (20, 7))
pairs = TensorDataset(latin, F.pad(26 - latin, (1, 0)))
model = Transliterator()
opt = torch.optim.Adam(model.parameters(), 0.01)

for src, tgt in DataLoader(pairs, batch_size=5):
    loss = F.cross_entropy(model(src, tgt[:, :-1]), tgt[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
