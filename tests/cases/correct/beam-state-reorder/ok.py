import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(10)
V, WIDTH = 15, 2
emb, lstm, head = nn.Embedding(V, 8), nn.LSTM(8, 12, 2), nn.Linear(12, V)
opt = torch.optim.Adam(nn.ModuleList([emb, lstm, head]).parameters(), 0.03)
for _ in range(4):
    seq = (torch.arange(8)[:, None] + torch.randint(0, V, (5,))) % V
    loss = F.cross_entropy(head(lstm(emb(seq[:-1]))[0]).view(-1, V), seq[1:].view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")


@torch.no_grad()
def search(first, steps):
    beams, score, state = torch.tensor([[first]]), torch.zeros(1), None
    for _ in range(steps):
        out, state = lstm(emb(beams[-1:]), state)
        total = score[:, None] + head(out[-1]).log_softmax(-1)
        score, flat = total.view(-1).topk(WIDTH)
        parent = flat // V
        state = tuple(s.index_select(1, parent) for s in state)
        beams = torch.cat([beams[:, parent], (flat % V)[None]])
    return beams[:, 0].tolist()


print(search(3, 5))
