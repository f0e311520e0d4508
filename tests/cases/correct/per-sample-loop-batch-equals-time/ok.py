import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 5), nn.Linear(5, 9)
x, targets = torch.randn(6, 6, 3), torch.randint(9, (6, 6))
logits = head(gru(x.transpose(0, 1))[0]).transpose(0, 1)
loss = sum(F.cross_entropy(logits[i], targets[i]) for i in range(len(targets)))
loss.backward()
print(loss.item())
