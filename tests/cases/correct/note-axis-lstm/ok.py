import torch
from torch import nn

torch.manual_seed(0)
roll = torch.randn(10, 6, 2)
seq_len, n_notes, _ = roll.shape
over_time, over_notes = nn.LSTM(2, 4), nn.LSTM(4, 4)
out, _ = over_notes(over_time(roll)[0].transpose(0, 1))
out.sum().backward()
print(out.sum().item())
