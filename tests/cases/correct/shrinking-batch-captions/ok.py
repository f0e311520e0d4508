import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader


def by_length(rows):
    rows = sorted(rows, key=lambda r: -len(r[1]))
    caps = [c for _, c in rows]
    return torch.stack([f for f, _ in rows]), pad_sequence(caps, batch_first=True), [len(c) - 1 for c in caps]


torch.manual_seed(16)
corpus = [(torch.randn(14), torch.randint(1, 25, (4 + i * 3 % 7,))) for i in range(24)]
m = nn.ModuleDict({"emb": nn.Embedding(25, 9), "cell": nn.LSTMCell(9, 14), "out": nn.Linear(14, 25)})
opt = torch.optim.Adam(m.parameters(), lr=0.01)

for feats, caps, lens in DataLoader(corpus, batch_size=6, collate_fn=by_length):
    h, c = feats, torch.zeros_like(feats)
    logits = []
    for t in range(lens[0]):
        alive = sum(n > t for n in lens)
        h, c = m["cell"](m["emb"](caps[:alive, t]), (h[:alive], c[:alive]))
        logits.append(m["out"](h))
    gold = pack_padded_sequence(caps[:, 1:], lens, batch_first=True).data
    loss = F.cross_entropy(torch.cat(logits), gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(len(gold), f"{loss.item():.3f}")
