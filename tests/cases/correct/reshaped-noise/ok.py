import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
batch_size, seq_len = 4, 7
noise = torch.randn(batch_size, seq_len, 3).view(seq_len, batch_size, 3)
out, _ = nn.GRU(3, 2)(noise)
print(F.mse_loss(out[-1], torch.ones(4, 2)).item())
