import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
table = torch.randn(4, 13, 4)  # column 0 is the load
past, future = table[:, :-1], table[:, 1:]
lstm, head = nn.LSTM(3, 8, batch_first=True, bidirectional=True), nn.Linear(16, 1)
out, _ = lstm(past[..., 1:])
loss = F.mse_loss(head(out), future[..., :1])
loss.backward()
print(loss.item())
