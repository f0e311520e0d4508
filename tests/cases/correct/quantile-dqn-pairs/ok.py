import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 5)
theta = head(gru(torch.randn(4, 6, 3))[0][:, -1])
target = torch.randn(4, 5)
tau = (torch.arange(5) + 0.5) / 5
error = target.unsqueeze(1) - theta.unsqueeze(2)
huber = F.smooth_l1_loss(theta.unsqueeze(2), target.unsqueeze(1), reduction="none")
loss = ((tau.view(1, -1, 1) - (error.detach() < 0).float()).abs() * huber).mean()
loss.backward()
print(loss.item())
