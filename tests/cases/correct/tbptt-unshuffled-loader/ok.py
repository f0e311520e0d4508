import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
data = torch.randint(9, (25, 3))
emb, lstm, head = nn.Embedding(9, 4), nn.LSTM(4, 8), nn.Linear(8, 9)
s = None
for x, y in DataLoader(TensorDataset(data[:-1], data[1:]), batch_size=6):
    o, s = lstm(emb(x), s)
    s = tuple(t.detach() for t in s)
    loss = F.cross_entropy(head(o).flatten(0, 1), y.flatten())
    loss.backward()
    print(loss.item())
