import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
events, tags = torch.randint(9, (24, 3)), torch.randint(2, (24, 3))  # time, streams
embed, lstm, head = nn.Embedding(9, 4), nn.LSTM(4, 8), nn.Linear(8, 2)
state = None
for x, y in DataLoader(TensorDataset(events, tags), batch_size=6):
    out, state = lstm(embed(x), state)
    state = tuple(s.detach() for s in state)
    loss = F.cross_entropy(head(out).flatten(0, 1), y.flatten())
    loss.backward()
    print(loss.item())
