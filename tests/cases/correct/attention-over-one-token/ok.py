import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
enc, dec, head = nn.GRU(3, 4, batch_first=True), nn.GRU(3, 4, batch_first=True), nn.Linear(4, 2)
m, h = enc(torch.randn(3, 1, 3))
o, _ = dec(torch.randn(3, 5, 3), h)
context = (o @ m.transpose(1, 2)).softmax(-1) @ m
loss = F.cross_entropy(head((o + context).mean(1)), torch.randint(2, (3,)))
loss.backward()
print(loss.item())
