import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
conv, gru = nn.Conv1d(2, 3, 3, padding=1), nn.GRU(3, 2)
field = torch.randn(12, 2, 20)
out, _ = gru(conv(field).permute(0, 2, 1))
print(F.mse_loss(out, torch.randn(12, 20, 2)).item())
