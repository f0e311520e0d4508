import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
sentences = torch.randint(20, (6, 9))
embed, head = nn.Embedding(20, 4), nn.Linear(8, 20)
encoder, decoder = nn.GRU(4, 8, batch_first=True), nn.GRU(4, 8, batch_first=True)
_, thought = encoder(embed(sentences[:-1]))
following = sentences[1:]
out, _ = decoder(embed(F.pad(following[:, :-1], (1, 0))), thought)
loss = F.cross_entropy(head(out).transpose(1, 2), following)
loss.backward()
print(loss.item())
