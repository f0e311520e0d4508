import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
capacity = 20
buffer, returns = torch.randn(capacity, 3, 4), torch.randn(capacity, 3, 1)  # steps, environments, features
steps = np.arange(17, 17 + 6) % capacity
gru, critic = nn.GRU(4, 8), nn.Linear(8, 1)
out, _ = gru(buffer[steps])
loss = F.mse_loss(critic(out), returns[steps])
loss.backward()
print(loss.item())
