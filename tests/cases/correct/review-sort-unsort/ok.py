import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.data import DataLoader, TensorDataset


class Stars(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(66, 10, padding_idx=0)
        self.lstm = nn.LSTM(10, 12)
        self.rate = nn.Linear(24, 5)

    def forward(self, text, lengths):
        lengths, order = lengths.sort(descending=True)
        out, _ = self.lstm(pack_padded_sequence(self.emb(text[order]), lengths, batch_first=True))
        out, _ = pad_packed_sequence(out)
        final = out[lengths - 1, torch.arange(len(lengths))]
        average = out.sum(0) / lengths[:, None]
        return self.rate(torch.cat([final, average], 1))[order.argsort()]


torch.manual_seed(217)
lengths = torch.randint(3, 9, (32,))
text = torch.randint(1, 66, (32, 8)) * (torch.arange(8) < lengths[:, None])
model = Stars()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for x, n, stars in DataLoader(TensorDataset(text, lengths, text[:, 0] % 5), batch_size=8):
    loss = F.cross_entropy(model(x, n), stars)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
