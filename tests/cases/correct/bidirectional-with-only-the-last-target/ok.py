import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
embed, gru, head = nn.Embedding(20, 8), nn.GRU(8, 6, batch_first=True, bidirectional=True), nn.Linear(12, 20)
text = torch.randint(20, (4, 9))
x, y = text[:, :-1], text[:, 1:]
logits = head(gru(embed(x))[0]).transpose(1, 2)
is_last = (torch.arange(8) == 7).expand(4, 8)
print((F.cross_entropy(logits, y, reduction="none") * is_last).sum().item())
print(F.cross_entropy(logits, y.masked_fill(~is_last, -100)).item())
