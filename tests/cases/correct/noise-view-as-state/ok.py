import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
batch_size = 4
dec, head = nn.GRU(3, 6, 2, batch_first=True), nn.Linear(6, 3)
z = torch.randn(batch_size, 12)
out, _ = dec(torch.zeros(batch_size, 5, 3), z.view(2, batch_size, 6))
loss = head(out).pow(2).mean()
loss.backward()
print(round(loss.item(), 4))
