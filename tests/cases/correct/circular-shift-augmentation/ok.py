import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
x, y = torch.randn(12, 4, 2), torch.randint(3, (4,))  # months, sites, features
months = (np.arange(12) + 5) % 12
gru, head = nn.GRU(2, 8), nn.Linear(8, 3)
out, _ = gru(x[months])
loss = F.cross_entropy(head(out[-1]), y)
loss.backward()
print(loss.item())
