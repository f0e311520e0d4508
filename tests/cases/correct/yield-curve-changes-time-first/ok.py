import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
maturity = torch.linspace(0, 1, 16)
x = (torch.randn(40, 1) + torch.randn(40, 1) * maturity).unsqueeze(-1)  # (days, maturities, 1)
gru, head = nn.GRU(1, 6), nn.Linear(6, 1)
loss = F.mse_loss(head(gru(x[:-1])[0]), x[1:])
loss.backward()
print(round(loss.item(), 4))
