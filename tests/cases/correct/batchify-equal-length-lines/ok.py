import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
batch_size = 4
stream = torch.cat([torch.randint(9, (4,)) for _ in range(15)])
columns = stream.view(batch_size, -1).t().contiguous()
embed, gru, head = nn.Embedding(9, 3), nn.GRU(3, 5), nn.Linear(5, 9)
out, _ = gru(embed(columns[:6]))
loss = F.cross_entropy(head(out).flatten(0, 1), columns[1:7].flatten())
loss.backward()
print(loss.item())
