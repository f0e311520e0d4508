import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 1)
prediction = head(gru(torch.randn(16, 4, 3))[1][-1])
centres = torch.linspace(-1, 1, 16)
loss = F.cross_entropy(-((prediction - centres) ** 2), torch.randint(16, (16,)))
loss.backward()
print(loss.item())
