import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
rnn = nn.RNN(3, 6)
stimulus, recorded_mean = torch.randn(10, 10, 3), torch.rand(10, 6)  # time first
rates, _ = rnn(stimulus)
loss = F.mse_loss(rates.mean(1), recorded_mean)
loss.backward()
print(loss.item())
