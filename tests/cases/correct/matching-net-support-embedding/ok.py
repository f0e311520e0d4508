import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
pool, labels = torch.randn(40, 4), torch.arange(40) % 3
support = torch.randperm(40)[:6]
lstm = nn.LSTM(4, 2, bidirectional=True)
embedded = lstm(pool[support].unsqueeze(1))[0].squeeze(1) + pool[support]
attention = (torch.randn(5, 4) @ embedded.t()).softmax(-1)
loss = F.nll_loss((attention @ F.one_hot(labels[support], 3).float() + 1e-6).log(), torch.randint(3, (5,)))
loss.backward()
print(loss.item())
