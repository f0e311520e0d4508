import torch
import torch.nn as nn
import torch.nn.functional as F


class Spend(nn.Module):
    def __init__(self, users):
        super().__init__()
        self.gru = nn.GRU(3, 8, 2, batch_first=True)
        self.out = nn.Linear(8, 1)
        self.register_buffer("cache", torch.zeros(users, 2, 8))

    def forward(self, who, events):
        y, h = self.gru(events, self.cache[who].transpose(0, 1).contiguous())
        self.cache[who] = h.detach().transpose(0, 1)
        return self.out(y).squeeze(-1)


torch.manual_seed(18)
history = torch.rand(4, 15, 3)
model = Spend(4)
opt = torch.optim.SGD(model.parameters(), 0.1)

for week in history.split(5, dim=1):
    for who in torch.randperm(4).split(2):
        loss = F.mse_loss(model(who, week[who]), week[who].sum(-1))
        opt.zero_grad()
        loss.backward()
        opt.step()
        print("train loss: %.3f" % loss.item())
