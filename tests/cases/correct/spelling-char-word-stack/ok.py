import random

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence
from torch.utils.data import DataLoader


class CharWord(nn.Module):
    def __init__(self):
        super().__init__()
        self.chars = nn.Embedding(27, 6)
        self.spell = nn.LSTM(6, 5, bidirectional=True)
        self.read = nn.LSTM(10, 12, batch_first=True)
        self.typo = nn.Linear(12, 2)

    def forward(self, sentences):
        words = [self.chars(w) for s in sentences for w in s]
        _, (h, _) = self.spell(pack_sequence(words, enforce_sorted=False))
        vectors = h.permute(1, 0, 2).flatten(1).split([len(s) for s in sentences])
        out, _ = self.read(pack_sequence(list(vectors), enforce_sorted=False))
        padded, lengths = pad_packed_sequence(out, batch_first=True)
        real = torch.arange(padded.size(1)) < lengths[:, None]
        return self.typo(padded[real])


random.seed(208)
torch.manual_seed(208)
essays = [[torch.randint(27, (random.randint(2, 7),)) for _ in range(random.randint(3, 8))] for _ in range(16)]
model = CharWord()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for group in DataLoader(essays, batch_size=4, collate_fn=list):
    gold = torch.tensor([int(w[0] > 18) for s in group for w in s])
    loss = F.cross_entropy(model(group), gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(len(gold), f"{loss.item():.4f}")
