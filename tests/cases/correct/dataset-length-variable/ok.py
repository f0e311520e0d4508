import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
X, Y = torch.randn(20, 6, 3), torch.randn(20, 1)
length = len(X)
cut = int(0.8 * length)
lstm, head = nn.LSTM(3, 8, batch_first=True), nn.Linear(8, 1)
out, _ = lstm(X[:cut])
loss = F.mse_loss(head(out[:, -1]), Y[:cut])
loss.backward()
print(loss.item())
