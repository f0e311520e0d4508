import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
gru, head = nn.GRU(3, 6, batch_first=True), nn.Linear(6, 1)
cuts = torch.tensor([-1.5, -0.5, 0.5, 1.5])
for x, y in DataLoader(TensorDataset(torch.randn(8, 5, 3), torch.randint(5, (8,))), 4, shuffle=True):
    cdf = torch.sigmoid(cuts - head(gru(x)[0][:, -1]))
    p = F.pad(cdf, (0, 1), value=1.0) - F.pad(cdf, (1, 0))
    loss = F.nll_loss(p.log(), y)
    loss.backward()
print(round(loss.item(), 4))
