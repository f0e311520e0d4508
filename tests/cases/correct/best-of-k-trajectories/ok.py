import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(2, 8, batch_first=True), nn.Linear(8, 3 * 5 * 2)
past, future = torch.randn(4, 6, 2), torch.randn(4, 5, 2)
hypotheses = head(gru(past)[1][-1]).view(4, 3, 5, 2)
errors = F.mse_loss(hypotheses, future.unsqueeze(1), reduction="none").sum((2, 3))
loss = errors.min(dim=1).values.mean()
loss.backward()
print(loss.item())
