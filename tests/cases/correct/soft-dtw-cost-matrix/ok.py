import torch
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(2, 8), nn.Linear(8, 1)
series, observed = torch.randn(7, 2), torch.randn(7)
predicted = head(gru(series)[0]).squeeze(-1)
cost = (predicted[:, None] - observed) ** 2
loss = cost.min(0).values.mean() + cost.min(1).values.mean()
loss.backward()
print(loss.item())
