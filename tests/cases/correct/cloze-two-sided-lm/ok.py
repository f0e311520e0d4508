import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class TwoSided(nn.Module):
    def __init__(self, vocab, h):
        super().__init__()
        self.h = h
        self.emb = nn.Embedding(vocab, 10)
        self.lstm = nn.LSTM(10, h, bidirectional=True, batch_first=True)
        self.softmax_w = nn.Linear(h, vocab)

    def forward(self, ids):
        out, _ = self.lstm(self.emb(ids))
        ahead = self.softmax_w(out[:, :-1, :self.h])
        behind = self.softmax_w(out[:, 1:, self.h:])
        fwd = F.cross_entropy(ahead.flatten(0, 1), ids[:, 1:].flatten())
        bwd = F.cross_entropy(behind.flatten(0, 1), ids[:, :-1].flatten())
        return (fwd + bwd) / 2


torch.manual_seed(3)
sentences = torch.randint(1, 4, (24, 13)).cumsum(1) % 29
lm = TwoSided(29, 14)
opt = torch.optim.Adagrad(lm.parameters(), lr=0.2)
for ids in DataLoader(sentences, batch_size=6):
    loss = lm(ids)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"ppl {loss.exp().item():.2f}")
