import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
gru, head = nn.GRU(3, 5, batch_first=True), nn.Linear(5, 3)
data = TensorDataset(torch.randn(4, 7, 3), torch.randint(3, (4, 7)), torch.tensor([7, 4, 5, 6]))
for x, y, lengths in DataLoader(data, batch_size=4, shuffle=True):
    logits = head(gru(x)[0])
    loss = sum(F.cross_entropy(logits[i, :n], y[i, :n]) for i, n in enumerate(lengths.tolist()))
    loss.backward()
    print(loss.item())
