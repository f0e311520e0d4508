import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

torch.manual_seed(0)
sentences = [torch.randn(n, 3) for n in (6, 4, 3, 2)]
tags = [torch.randint(3, (len(s),)) for s in sentences]
gru, head = nn.GRU(3, 4, batch_first=True), nn.Linear(4, 3)
logits = head(gru(pad_sequence(sentences, batch_first=True))[0])
loss = sum(F.cross_entropy(logits[i, : len(t)], t) for i, t in enumerate(tags))
loss.backward()
print(loss.item())
