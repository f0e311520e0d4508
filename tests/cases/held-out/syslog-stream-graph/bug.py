import torch
from torch import nn
import torch.nn.functional as F


class LogModel(nn.Module):
    def __init__(self, events):
        super().__init__()
        self.emb = nn.Embedding(events, 8)
        self.gru = nn.GRU(8, 12)
        self.out = nn.Linear(12, events)

    def forward(self, chunk, h):
        y, h = self.gru(self.emb(chunk), h)
        return self.out(y), h


torch.manual_seed(53)
stream = torch.randint(19, (164,)).view(4, -1).t().contiguous()
model = LogModel(19)
opt = torch.optim.SGD(model.parameters(), lr=0.5)
h = torch.zeros(1, 4, 12)

for i in range(0, 40, 10):
    logits, h = model(stream[i:i + 10], h)
    loss = F.cross_entropy(logits.view(-1, 19), stream[i + 1:i + 11].view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
