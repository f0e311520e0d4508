import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
context = nn.LSTM(8, 4, bidirectional=True)
for support in DataLoader(torch.randn(10, 8), 5, shuffle=True):
    for rows in (support, support.unsqueeze(1)):
        embedded = context(rows)[0].reshape(5, 8)
        print(F.cross_entropy(torch.randn(3, 8) @ embedded.t(), torch.tensor([0, 4, 2])).item())
