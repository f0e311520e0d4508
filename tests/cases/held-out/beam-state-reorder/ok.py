import torch
import torch.nn as nn
import torch.nn.functional as F


class Speller(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(12, 7)
        self.gru = nn.GRU(7, 10, 3)
        self.out = nn.Linear(10, 12)

    def forward(self, ids, h=None):
        y, h = self.gru(self.emb(ids), h)
        return self.out(y).log_softmax(-1), h


torch.manual_seed(57)
speller = Speller()
opt = torch.optim.Adam(speller.parameters(), 0.02)

for _ in range(3):
    words = (torch.arange(8)[:, None] + torch.randint(12, (1, 5))) % 12
    loss = F.nll_loss(speller(words[:-1])[0].flatten(0, 1), words[1:].flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
beams, scores, h = torch.zeros(1, 1, dtype=torch.long), torch.zeros(1), None
with torch.no_grad():
    for _ in range(5):
        logp, h = speller(beams[-1:], h)
        scores, best = (scores[:, None] + logp[0]).view(-1).topk(3)
        parent = best // 12
        beams, h = torch.cat([beams[:, parent], (best % 12)[None]]), h[:, parent]
print(beams.t().tolist())
