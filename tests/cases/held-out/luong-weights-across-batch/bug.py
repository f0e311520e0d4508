import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.normalise = nn.Softmax(dim=0)

    def forward(self, query, keys):
        weights = self.normalise(keys.bmm(query.unsqueeze(2)).squeeze(2))
        return weights.unsqueeze(1).bmm(keys).squeeze(1)


class Corrector(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(28, 8)
        self.enc = nn.LSTM(8, 12, batch_first=True)
        self.dec = nn.LSTMCell(8, 12)
        self.attend = Attention()
        self.out = nn.Linear(24, 28)

    def forward(self, typo, prev):
        keys, (h, c) = self.enc(self.emb(typo))
        h, c, ys = h[0], c[0], []
        for e in self.emb(prev).transpose(0, 1):
            h, c = self.dec(e, (h, c))
            ys.append(self.out(torch.cat([h, self.attend(h, keys)], 1)))
        return torch.stack(ys, -1)


torch.manual_seed(76)
model = Corrector()
opt = torch.optim.Adam(model.parameters(), 0.01)

for word in DataLoader(torch.randint(28, (20, 7)), batch_size=5):
    loss = F.cross_entropy(model(word[:, [0, 2, 1, 3, 4, 6, 5]], word[:, :-1]), word[:, 1:])
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(round(loss.item(), 3))
