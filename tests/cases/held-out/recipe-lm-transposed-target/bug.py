import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

TEXT = "whisk the eggs, fold in the flour, rest the dough and bake until golden. " * 4
ALPHABET = sorted(set(TEXT))


class CharRNN(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.n = n
        self.rnn = nn.RNN(n, 24, batch_first=True)
        self.dense = nn.Linear(24, n)

    def forward(self, x):
        y, _ = self.rnn(F.one_hot(x, self.n).float())
        return self.dense(y.reshape(-1, 24))


torch.manual_seed(75)
ids = torch.tensor([ALPHABET.index(ch) for ch in TEXT])
net = CharRNN(len(ALPHABET))
trainer = torch.optim.SGD(net.parameters(), lr=1.0)

for rows in DataLoader(ids.unfold(0, 13, 12), batch_size=6, shuffle=True):
    y = rows[:, 1:].T.reshape(-1)
    loss = F.cross_entropy(net(rows[:, :-1]), y)
    trainer.zero_grad()
    loss.backward()
    trainer.step()
    print(f"loss {loss.item():.4f}")
