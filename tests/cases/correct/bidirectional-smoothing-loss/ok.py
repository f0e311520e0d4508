import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
lstm, head = nn.LSTM(3, 8, batch_first=True, bidirectional=True), nn.Linear(16, 4)
features, labels = torch.randn(2, 12, 3), torch.randint(4, (2, 12))
logp = head(lstm(features)[0]).log_softmax(-1)
smoothness = F.mse_loss(logp[:, :-1], logp[:, 1:].detach())
loss = F.nll_loss(logp.transpose(1, 2), labels) + 0.15 * smoothness
loss.backward()
print(loss.item())
