import random
import torch
import torch.nn as nn
from torch.utils.data import DataLoader

random.seed(35)
torch.manual_seed(35)
PAD, MASK, V = 0, 1, 32
corpus = [[2 + (s + 3 * j) % 30 for j in range(random.randint(5, 13))] for s in range(24)]


def corrupt(rows):
    ids = torch.full((len(rows), max(map(len, rows))), PAD)
    labels = torch.full_like(ids, -100)
    for i, row in enumerate(rows):
        ids[i, :len(row)] = torch.tensor(row)
        for j in random.sample(range(len(row)), max(1, len(row) // 4)):
            labels[i, j], ids[i, j] = row[j], MASK
    return {"input_ids": ids, "attention_mask": (ids != PAD).long(), "labels": labels}


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok, self.pos = nn.Embedding(V, 16), nn.Embedding(13, 16)
        self.enc = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)
        self.head = nn.Linear(16, V)

    def forward(self, input_ids, attention_mask, labels):
        x = self.tok(input_ids) + self.pos.weight[:input_ids.size(1)]
        h = self.enc(x, src_key_padding_mask=attention_mask == 0)
        return nn.functional.cross_entropy(self.head(h).view(-1, V), labels.view(-1))


model = Bert()
opt = torch.optim.AdamW(model.parameters(), lr=3e-3)
for batch in DataLoader(corpus, batch_size=6, collate_fn=corrupt):
    loss = model(**batch)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"mlm loss {loss.item():.4f}")
