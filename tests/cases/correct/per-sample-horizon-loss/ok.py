import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 1)
x, y = torch.randn(4, 10, 3), torch.randn(4, 4, 1)
forecast = head(gru(x)[0])[:, -4:]
loss = torch.stack([F.mse_loss(p, t) for p, t in zip(forecast, y)]).max()
loss.backward()
print(loss.item())
