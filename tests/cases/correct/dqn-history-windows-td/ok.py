import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
histories, rewards = torch.randn(10, 4, 3), torch.randn(9, 1)
gru, critic = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 1)
values = critic(gru(histories)[0][:, -1])
loss = F.mse_loss(values[:-1], rewards + 0.99 * values[1:].detach())
loss.backward()
print(loss.item())
