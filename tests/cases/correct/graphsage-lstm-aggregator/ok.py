import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features, lstm, head = torch.randn(20, 4), nn.LSTM(4, 8, batch_first=True), nn.Linear(8, 3)
neighbours = features[torch.tensor([1, 3, 4, 8, 9, 12, 15])]
sampled = neighbours[torch.randperm(len(neighbours))[:5]]
_, (h, _) = lstm(sampled.unsqueeze(0))
loss = F.cross_entropy(head(h[-1]), torch.tensor([2]))
loss.backward()
print(loss.item())
