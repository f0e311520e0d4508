import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

torch.manual_seed(0)
objects = [torch.randn(count, 4) for count in (3, 5, 4, 5, 2, 3)]
tracks = pad_sequence(objects, batch_first=True)
out, _ = nn.LSTM(4, 2)(tracks)
print(F.mse_loss(out, torch.randn(6, 5, 2)).item())
