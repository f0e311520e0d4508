import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
batch_size, layers, hidden = 5, 2, 6
dec = nn.GRU(3, hidden, layers, batch_first=True)
h0 = torch.zeros(batch_size, layers, hidden).view(layers, batch_size, hidden)
loss = dec(torch.randn(batch_size, 7, 3), h0)[0].pow(2).mean()
loss.backward()
print(round(loss.item(), 4))
