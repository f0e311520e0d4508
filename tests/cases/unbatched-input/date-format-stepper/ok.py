import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

CHARS, SOS = 15, 0


class Reformatter(nn.Module):
    def __init__(self, dim=12, hidden=20):
        super().__init__()
        self.emb = nn.Embedding(CHARS, dim)
        self.reader = nn.GRU(dim, hidden, batch_first=True)
        self.writer = nn.GRU(dim + hidden, hidden, batch_first=True)
        self.emit = nn.Linear(hidden, CHARS)

    def forward(self, src, tgt):
        context = self.reader(self.emb(src))[1][-1]
        token = torch.full((src.size(0),), SOS)
        state, steps = None, []
        for t in range(tgt.size(1)):
            step_in = torch.cat([self.emb(token), context], dim=1)
            y, state = self.writer(step_in.unsqueeze(1), state)
            steps.append(self.emit(y.squeeze(1)))
            token = tgt[:, t]
        return torch.stack(steps, dim=2)


torch.manual_seed(9)
raw = torch.randint(1, CHARS, (28, 8))
iso = raw[:, [4, 5, 6, 7, 2, 3]]
model = Reformatter()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for src, tgt in DataLoader(TensorDataset(raw, iso), batch_size=7, shuffle=True):
    loss = nn.functional.cross_entropy(model(src, tgt), tgt)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
