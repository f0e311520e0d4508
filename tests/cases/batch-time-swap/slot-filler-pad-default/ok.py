import torch
import torch.nn as nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

QUERIES = [
    ("fly from oslo to lima", "O O SRC O DST"),
    ("to oslo from cairo on monday please", "O DST O SRC O DAY O"),
    ("lima to cairo friday", "SRC O DST DAY"),
    ("on friday i fly to lima from cairo please", "O DAY O O O DST O SRC O"),
    ("from lima to oslo on monday", "O SRC O DST O DAY"),
] * 3
WORDS = {w: i for i, w in enumerate(sorted({w for q, _ in QUERIES for w in q.split()}), 1)}
SLOTS = {s: i for i, s in enumerate(["O", "SRC", "DST", "DAY"], 1)}


def encode(pairs):
    words = [torch.tensor([WORDS[w] for w in q.split()]) for q, _ in pairs]
    slots = [torch.tensor([SLOTS[s] for s in t.split()]) for _, t in pairs]
    return pad_sequence(words, batch_first=True), pad_sequence(slots, batch_first=True)


class SlotFiller(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(len(WORDS) + 1, 10, padding_idx=0)
        self.lstm = nn.LSTM(10, 16, batch_first=True)
        self.tag = nn.Linear(16, len(SLOTS) + 1)

    def forward(self, words):
        feats, _ = self.lstm(self.emb(words))
        return self.tag(feats)


torch.manual_seed(103)
filler = SlotFiller()
opt = torch.optim.Adam(filler.parameters(), lr=0.03)
xent = nn.CrossEntropyLoss(ignore_index=0)
for words, slots in DataLoader(QUERIES, batch_size=3, shuffle=True, collate_fn=encode):
    loss = xent(filler(words).flatten(end_dim=1), slots.flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
