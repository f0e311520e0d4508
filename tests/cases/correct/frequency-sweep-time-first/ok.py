import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
t = np.arange(30)[:, None]
freqs = np.linspace(1.0, 1.2, 40)
x = torch.tensor(np.sin(t * freqs), dtype=torch.float32).unsqueeze(-1)
gru, head = nn.GRU(1, 6), nn.Linear(6, 1)
loss = F.mse_loss(head(gru(x[:-1])[0]), x[1:])
loss.backward()
print(round(loss.item(), 4))
