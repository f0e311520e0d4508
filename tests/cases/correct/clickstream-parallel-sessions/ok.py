import random
from collections import deque

import torch
import torch.nn as nn
import torch.nn.functional as F

random.seed(206)
torch.manual_seed(206)
ITEMS, LANES = 40, 5
queue = deque([random.randrange(ITEMS) for _ in range(random.randint(3, 6))] for _ in range(30))

item_in, item_out = nn.Embedding(ITEMS, 10), nn.Embedding(ITEMS, 16)
gru = nn.GRU(10, 16)
opt = torch.optim.Adagrad(nn.ModuleList([item_in, item_out, gru]).parameters(), lr=0.05)

lanes = [queue.popleft() for _ in range(LANES)]
hidden = torch.zeros(1, LANES, 16)
for tick in range(7):
    now = torch.tensor([s.pop(0) for s in lanes])
    then = torch.tensor([s[0] for s in lanes])
    out, hidden = gru(item_in(now)[None], hidden)
    scores = out.view(LANES, -1) @ item_out(then).t()
    bpr = -F.logsigmoid(scores.diag().view(-1, 1) - scores).mean()
    opt.zero_grad()
    bpr.backward()
    opt.step()
    hidden = hidden.detach().clone()
    for k, s in enumerate(lanes):
        if len(s) == 1:
            lanes[k] = queue.popleft()
            hidden[:, k] = 0
    print(tick, f"{bpr.item():.4f}")
