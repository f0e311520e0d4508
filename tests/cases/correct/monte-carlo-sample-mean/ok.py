import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
n_draws, n_points = 8, 8
gru, head = nn.GRU(2, 6, batch_first=True), nn.Linear(6, 1)
observed = torch.randn(n_points, 1)
paths = head(gru(torch.randn(n_draws, n_points, 2))[0])
loss = F.mse_loss(paths.mean(0), observed)
loss.backward()
print(loss.item())
