import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 8, batch_first=True, bidirectional=True), nn.Linear(16, 2)
sensors, track = torch.randn(2, 12, 3), torch.randn(2, 12, 2)
pose = head(gru(sensors)[0])
loss = F.mse_loss(pose, track) + 0.1 * F.l1_loss(pose[:, :-1], pose[:, 1:])
loss.backward()
print(loss.item())
