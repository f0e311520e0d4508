import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

torch.manual_seed(0)
emb, enc, dec, head = nn.Embedding(9, 6), nn.GRU(6, 6), nn.GRU(12, 6), nn.Linear(6, 9)
src = pad_sequence([torch.randint(1, 9, (n,)) for n in (7, 5, 6, 4)])
tgt = pad_sequence([torch.randint(1, 9, (n,)) for n in (5, 5, 3, 4)])
memory, h = enc(emb(src))
memory = memory.transpose(0, 1)
outputs = torch.zeros(4, 4, 9)
for t in range(4):
    energy = (memory * h[-1].unsqueeze(1)).sum(2)
    weights = F.softmax(energy, dim=0)
    context = weights.unsqueeze(1).bmm(memory).transpose(0, 1)
    out, h = dec(torch.cat([emb(tgt[t])[None], context], 2), h)
    outputs[t] = head(out[0])
loss = F.cross_entropy(outputs.view(-1, 9), tgt[1:].reshape(-1))
loss.backward()
print(round(loss.item(), 4))
