import random
import torch
import torch.nn as nn
import torch.nn.functional as F

random.seed(42)
torch.manual_seed(42)
sents = [random.choices(range(1, 28), k=random.randint(3, 11)) for _ in range(30)]


def pad(rows):
    w = max(map(len, rows))
    return torch.tensor([r + [0] * (w - len(r)) for r in rows])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(28, 12, padding_idx=0)
        self.lstm = nn.LSTM(12, 16, batch_first=True)
        self.fc = nn.Linear(16, 5)

    def forward(self, x):
        return F.log_softmax(self.fc(self.lstm(self.emb(x))[0]), dim=-1)


tagger = Tagger()
opt = torch.optim.Adam(tagger.parameters(), lr=0.02)
weights = torch.tensor([0.0, 1.0, 1.0, 2.0, 1.5])
for i in range(0, 30, 6):
    part = sents[i:i + 6]
    x, tags = pad(part), pad([[1 + w % 4 for w in s] for s in part])
    loss = F.cross_entropy(tagger(x).permute(0, 2, 1), tags, weight=weights)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("loss", round(loss.item(), 4))
