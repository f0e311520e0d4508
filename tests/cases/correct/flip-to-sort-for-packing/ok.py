import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.manual_seed(0)
x, lengths, y = torch.randn(4, 6, 3), torch.tensor([2, 3, 5, 6]), torch.randn(4, 6, 8)
gru = nn.GRU(3, 8, batch_first=True)
packed = pack_padded_sequence(x.flip(0), lengths.flip(0), batch_first=True)
out, _ = pad_packed_sequence(gru(packed)[0], batch_first=True)
loss = F.mse_loss(out.flip(0), y)
loss.backward()
print(loss.item())
