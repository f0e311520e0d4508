import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
s = torch.sin(torch.arange(60) / 5)
X, y = s[:-1].view(-1, 1, 1), s[1:].view(-1, 1)
gru, head = nn.GRU(1, 6, batch_first=True), nn.Linear(6, 1)
loss = F.mse_loss(head(gru(X)[0][:, -1]), y)
loss.backward()
print(round(loss.item(), 4))
