import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class BiLM(nn.Module):
    def __init__(self, vocab, width=15):
        super().__init__()
        self.emb = nn.Embedding(vocab, 10)
        self.lstm = nn.LSTM(10, width, bidirectional=True, batch_first=True)
        self.softmax_layer = nn.Linear(width, vocab)

    def forward(self, ids):
        left, right = self.lstm(self.emb(ids))[0].chunk(2, dim=2)
        return self.softmax_layer(left), self.softmax_layer(right)


torch.manual_seed(28)
sentences = torch.randint(40, (24, 12))
bilm = BiLM(40)
opt = torch.optim.Adagrad(bilm.parameters(), lr=0.1)
for ids in DataLoader(sentences, batch_size=6):
    nxt, prv = bilm(ids)
    fwd = F.cross_entropy(nxt[:, :-1].reshape(-1, 40), ids[:, 1:].reshape(-1))
    bwd = F.cross_entropy(prv[:, 1:].reshape(-1, 40), ids[:, :-1].reshape(-1))
    opt.zero_grad()
    (fwd + bwd).backward()
    opt.step()
    print(f"forward {fwd.item():.3f} backward {bwd.item():.3f}")
