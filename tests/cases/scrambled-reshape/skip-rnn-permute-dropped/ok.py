import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
conv, gru, head = nn.Conv1d(2, 5, 1), nn.GRU(5, 6), nn.Linear(24, 1)
for x, y in DataLoader(TensorDataset(torch.randn(14, 2, 12), torch.randn(14, 1)), 7, shuffle=True):
    batch_size, periods, skip = len(x), 3, 4
    s = conv(x).view(batch_size, 5, periods, skip)
    s = s.permute(2, 0, 3, 1).reshape(periods, batch_size * skip, 5)
    loss = F.mse_loss(head(gru(s)[1].view(batch_size, -1)), y)
    loss.backward()
print(round(loss.item(), 4))
