import torch
import torch.nn as nn

torch.manual_seed(41)
LANES, SPAN, ITEMS = 5, 4, 22


def session():
    n = SPAN * int(torch.randint(1, 4, ())) + 1
    return ((torch.randint(ITEMS, ()) + torch.randint(1, 3, (n,)).cumsum(0)) % ITEMS).tolist()


def batches(k):
    lanes = [[] for _ in range(LANES)]
    for _ in range(k):
        fresh = [len(s) <= SPAN for s in lanes]
        lanes = [session() if f else s for f, s in zip(fresh, lanes)]
        yield torch.tensor([s[:SPAN + 1] for s in lanes]).t(), torch.tensor(fresh)
        lanes = [s[SPAN:] for s in lanes]


emb, gru, out = nn.Embedding(ITEMS, 9), nn.GRU(9, 13), nn.Linear(13, ITEMS)
opt = torch.optim.Adam(nn.ModuleList([emb, gru, out]).parameters(), lr=0.02)
h = torch.zeros(1, LANES, 13)
for clicks, fresh in batches(7):
    h = h.detach().masked_fill(fresh[None, :, None], 0.0)
    y, h = gru(emb(clicks[:-1]), h)
    loss = nn.functional.cross_entropy(out(y).flatten(0, 1), clicks[1:].flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
