import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 2)
x, labelled = torch.randn(4, 5, 3), torch.zeros(4, dtype=torch.bool)
out, _ = gru(x[labelled])
loss = F.cross_entropy(head(out[:, -1]), torch.zeros(0, dtype=torch.long), reduction="sum")
loss.backward()
print(loss.item())
