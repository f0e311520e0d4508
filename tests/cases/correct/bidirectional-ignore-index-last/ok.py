import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
tok = torch.randint(1, 20, (6, 9))
emb, gru, head = nn.Embedding(20, 4), nn.GRU(4, 6, batch_first=True, bidirectional=True), nn.Linear(12, 20)
y = tok[:, 1:].clone()
y[:, :-1] = -100
loss = F.cross_entropy(head(gru(emb(tok[:, :-1]))[0]).flatten(0, 1), y.flatten())
loss.backward()
print(round(loss.item(), 4))
