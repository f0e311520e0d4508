import torch
import torch.nn.functional as F
from torch import nn


def channel_dropout(x):
    B, T, C = x.shape
    return x * (torch.rand(C) > 0.1)


torch.manual_seed(0)
gru = nn.GRU(3, 4)
out, _ = gru(channel_dropout(torch.randn(9, 5, 3)))
print(F.mse_loss(out[-1], torch.randn(5, 4)).item())
