import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
series = torch.sin(0.3 * torch.arange(30.0))
windows = series.unfold(0, 6, 1).unsqueeze(-1)
x, y = windows[:-1], windows[1:]
gru, head = nn.GRU(1, 8, batch_first=True), nn.Linear(8, 1)
loss = F.mse_loss(head(gru(x)[0]), y)
loss.backward()
print(loss.item())
