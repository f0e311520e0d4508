import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
proj, gru, head = nn.Conv1d(3, 4, 1), nn.GRU(4, 6), nn.Linear(6, 2)
x = torch.randn(9, 5, 3)  # (time, batch, feature); a pointwise convolution treats both alike
z = proj(x.transpose(1, 2)).transpose(1, 2)
loss = F.cross_entropy(head(gru(z)[1][0]), torch.randint(2, (5,)))
loss.backward()
print(round(loss.item(), 4))
