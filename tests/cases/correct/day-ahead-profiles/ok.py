import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
profiles = torch.randn(10, 24, 1)  # days, hours, load
today, tomorrow = profiles[:-1], profiles[1:]
lstm, head = nn.LSTM(1, 8, batch_first=True), nn.Linear(8, 1)
out, _ = lstm(today)
loss = F.mse_loss(head(out), tomorrow)
loss.backward()
print(loss.item())
