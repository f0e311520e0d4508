import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
n_samples, n_recordings = 32, 4
audio = torch.randn(n_samples, n_recordings, 1)
gru, head = nn.GRU(1, 8), nn.Linear(8, 1)
loss = F.mse_loss(head(gru(audio)[0]), audio.tanh())
loss.backward()
print(loss.item())
