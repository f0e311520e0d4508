import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
points = torch.randn(30, 4, 2)  # (points, clouds, xy)
gru, head = nn.GRU(2, 6), nn.Linear(6, 3)
subset = points[torch.randperm(30)[:8]]
loss = F.cross_entropy(head(gru(subset)[0][-1]), torch.randint(3, (4,)))
loss.backward()
print(round(loss.item(), 4))
