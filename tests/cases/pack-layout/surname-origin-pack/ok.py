import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader

MAX_LETTERS = 8


def encode(batch):
    grid = torch.zeros(len(batch), MAX_LETTERS, dtype=torch.long)
    for row, (name, _) in enumerate(batch):
        grid[row, :len(name)] = torch.tensor([ord(ch) - 96 for ch in name])
    return grid, [len(name) for name, _ in batch], torch.tensor([o for _, o in batch])


class Origin(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters = nn.Embedding(27, 7, padding_idx=0)
        self.gru = nn.GRU(7, 15, batch_first=True)
        self.country = nn.Linear(15, 4)

    def forward(self, grid, lengths):
        packed = pack_padded_sequence(self.letters(grid), lengths, batch_first=True, enforce_sorted=False)
        _, hidden = self.gru(packed)
        return self.country(hidden[-1])


random.seed(114)
torch.manual_seed(114)
endings = ["ov", "ez", "sen", "ini"]
names = [("".join(random.choices("abdeklmrt", k=random.randint(2, 5))) + endings[i % 4], i % 4) for i in range(32)]
model = Origin()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for grid, lengths, origin in DataLoader(names, batch_size=8, shuffle=True, collate_fn=encode):
    loss = F.cross_entropy(model(grid, lengths), origin)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
