import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class BiLM(nn.Module):
    def __init__(self, vocab, width):
        super().__init__()
        self.emb = nn.Embedding(vocab, width)
        self.lstm = nn.LSTM(width, width, bidirectional=True, batch_first=True)
        self.softmax = nn.Linear(width, vocab)

    def forward(self, ids):
        ahead, behind = self.lstm(self.emb(ids))[0].chunk(2, dim=-1)
        return self.softmax(ahead[:, :-1]), self.softmax(behind[:, 1:])


def xent(logits, ids):
    return F.cross_entropy(logits.flatten(0, 1), ids.flatten())


torch.manual_seed(55)
lm = BiLM(33, 12)
opt = torch.optim.Adam(lm.parameters(), 0.01)

for ids in DataLoader(torch.randint(33, (20, 11)), batch_size=5):
    nxt, prev = lm(ids)
    loss = xent(nxt, ids[:, 1:]) + xent(prev, ids[:, :-1])
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("train loss: %.3f" % loss.item())
