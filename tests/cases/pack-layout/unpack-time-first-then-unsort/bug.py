import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
emb, lstm, head = nn.Embedding(9, 4), nn.LSTM(4, 6, batch_first=True), nn.Linear(6, 3)
tokens = pad_sequence([torch.randint(1, 9, (n,)) for n in (9, 7, 8, 6)], batch_first=True)
for x, tags in DataLoader(TensorDataset(tokens, tokens % 3), 4, shuffle=True):
    lengths, order = x.gt(0).sum(1).sort(descending=True)
    packed, _ = lstm(pack_padded_sequence(emb(x)[order], lengths, batch_first=True))
    out, _ = pad_packed_sequence(packed)
    scores = head(out[order.argsort(), :]).log_softmax(-1)
    width = scores.size(1)
    gold = scores.gather(2, tags[:, :width, None]).squeeze(2)
    loss = -(gold * x.gt(0)[:, :width]).sum(1).mean()
    loss.backward()
print(round(loss.item(), 4))
