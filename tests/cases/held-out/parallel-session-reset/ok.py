import torch
import torch.nn as nn
import torch.nn.functional as F


class Clicks(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(35, 8)
        self.gru = nn.GRU(8, 12, 2)
        self.score = nn.Linear(12, 35)

    def forward(self, item, h):
        y, h = self.gru(self.emb(item)[None], h)
        return self.score(y[-1]), h


torch.manual_seed(78)
lanes = torch.randint(35, (6, 7))
ended = torch.rand(6, 7) < 0.25
model = Clicks()
opt = torch.optim.Adagrad(model.parameters(), 0.05)
h = torch.zeros(2, 6, 12)

for t in range(6):
    h = h.detach().clone()
    h[:, ended[:, t]] = 0
    scores, h = model(lanes[:, t], h)
    loss = F.cross_entropy(scores[:, lanes[:, t + 1]], torch.arange(6))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
