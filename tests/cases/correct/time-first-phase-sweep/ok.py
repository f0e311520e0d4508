import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
t = torch.linspace(0, 40, 25)[:, None]
x = torch.sin(t + torch.linspace(0, 1, 16)).unsqueeze(-1)
gru, head = nn.GRU(1, 6), nn.Linear(6, 1)
loss = F.mse_loss(head(gru(x)[0][-1]), torch.linspace(0, 1, 16)[:, None])
loss.backward()
print(round(loss.item(), 4))
