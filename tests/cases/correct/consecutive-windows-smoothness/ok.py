import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
windows, y = torch.randn(24).unfold(0, 5, 1).unsqueeze(-1), torch.randn(20, 1)
lstm, head = nn.LSTM(1, 4, batch_first=True), nn.Linear(4, 1)
prediction = head(lstm(windows)[0][:, -1])
loss = F.mse_loss(prediction, y) + 0.1 * F.mse_loss(prediction[:-1], prediction[1:])
loss.backward()
print(loss.item())
