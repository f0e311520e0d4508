import torch
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 8, batch_first=True), nn.Linear(8, 1)
universe = torch.randn(30, 12, 4)  # assets, days, features and next-day return
assets = universe[torch.randperm(30)[:5]]
weights = head(gru(assets[..., :3])[0]).squeeze(-1).softmax(dim=0)
returns = (weights * assets[..., 3]).sum(0)
loss = -returns.mean() / returns.std()
loss.backward()
print(loss.item())
