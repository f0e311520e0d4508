import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
chars, char_lstm, word_lstm, head = nn.Embedding(30, 4), nn.LSTM(4, 6, batch_first=True), nn.LSTM(6, 8), nn.Linear(8, 3)
sentence, tags = torch.randint(30, (7, 5)), torch.randint(3, (7,))
seq_len = sentence.size(0)
_, (h, _) = char_lstm(chars(sentence))
out, _ = word_lstm(h[-1].view(seq_len, 1, -1))
loss = F.cross_entropy(head(out.view(seq_len, -1)), tags)
loss.backward()
print(loss.item())
