import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
series = torch.randn(50).cumsum(0)
X = torch.zeros(40, 10)
for k in range(10):
    X[:, k] = series[k:k + 40]
gru, head = nn.GRU(1, 6, batch_first=True), nn.Linear(6, 1)
loss = F.mse_loss(head(gru(X.unsqueeze(-1))[0][:, -1]), series[10:].view(-1, 1))
loss.backward()
print(round(loss.item(), 4))
