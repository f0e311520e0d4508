import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
windows = torch.randn(30).unfold(0, 6, 1).unsqueeze(-1)
gru, head = nn.GRU(1, 8, batch_first=True), nn.Linear(8, 1)
out, _ = gru(windows[:-1])
loss = F.mse_loss(head(out[:, -1]), windows[1:, -1])
loss.backward()
print(loss.item())
