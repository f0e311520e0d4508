import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 1)
with torch.no_grad():
    negatives = head(gru(torch.randn(6, 5, 3))[1][-1]).squeeze(-1)
positives = head(gru(torch.randn(6, 5, 3))[1][-1]).squeeze(-1)
loss = F.softplus(negatives - positives.unsqueeze(1)).mean()
loss.backward()
print(loss.item())
