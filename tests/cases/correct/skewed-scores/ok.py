import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
query, key, head = nn.Linear(6, 12), nn.Linear(6, 12), nn.Linear(4, 2)
for x, y in DataLoader(TensorDataset(torch.randn(10, 8, 6), torch.randint(2, (10,))), 5, shuffle=True):
    scores = query(x) @ key(x).transpose(1, 2)  # (batch, 8, 8)
    skewed = F.pad(scores, (0, 0, 0, 1)).view(5, 8, 9)  # column k holds scores[i, i + k]
    band = skewed[:, :4, :4]
    assert torch.equal(band[:, 2], scores[:, 2, 2:6])
    F.cross_entropy(head(band.mean(1)), y).backward()
