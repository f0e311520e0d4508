import torch
from torch import nn

torch.manual_seed(0)
series = torch.randn(30, 2)
x, y = series.unfold(0, 5, 1)[:-1].transpose(1, 2), series[5:, :1]
T = len(x)
lstm, head = nn.LSTM(2, 8, batch_first=True), nn.Linear(8, 1)
out, _ = lstm(x)
loss = (head(out[:, -1]) - y).pow(2).sum() / T
loss.backward()
print(loss.item())
