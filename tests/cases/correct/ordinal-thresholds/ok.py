import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
gru, head = nn.GRU(3, 6, batch_first=True), nn.Linear(6, 1)
cuts = nn.Parameter(torch.linspace(-1, 1, 4))
for x, y in DataLoader(TensorDataset(torch.randn(12, 5, 3), torch.randint(5, (12,))), 8, shuffle=True):
    logits = head(gru(x)[0][:, -1]) - cuts
    loss = F.binary_cross_entropy_with_logits(logits, (y[:, None] > torch.arange(4)).float())
    loss.backward()
print(round(loss.item(), 4))
