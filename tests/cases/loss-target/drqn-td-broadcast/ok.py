import random
from collections import deque

import torch
import torch.nn as nn


class QNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 12, batch_first=True)
        self.q = nn.Linear(12, 3)

    def forward(self, history):
        return self.q(self.gru(history)[1][0])


random.seed(7)
torch.manual_seed(7)
replay = deque(maxlen=50)
for _ in range(50):
    trace = torch.randn(7, 4)
    replay.append((trace[:-1], random.randrange(3), trace[-1, 0].item(), trace[1:]))

online, frozen = QNet(), QNet()
frozen.load_state_dict(online.state_dict())
opt = torch.optim.Adam(online.parameters(), lr=1e-2)
for _ in range(5):
    s, a, r, s2 = zip(*random.sample(replay, 10))
    q = online(torch.stack(s)).gather(1, torch.tensor(a).unsqueeze(1)).squeeze(1)
    with torch.no_grad():
        target = torch.tensor(r) + 0.9 * frozen(torch.stack(s2)).max(1).values
    loss = (q - target).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"td {loss.item():.4f}")
