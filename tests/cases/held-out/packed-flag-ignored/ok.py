import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader


class Slots(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(40, 9)
        self.lstm = nn.LSTM(9, 11, bidirectional=True)
        self.tag = nn.Linear(22, 5)

    def forward(self, ids):
        lengths = ids.ne(0).sum(1)
        out, _ = self.lstm(pack_padded_sequence(self.emb(ids), lengths, batch_first=True, enforce_sorted=False))
        return self.tag(pad_packed_sequence(out, batch_first=True)[0])


torch.manual_seed(61)
queries = [torch.randint(1, 40, (3 + i % 5,)) for i in range(21)]
loader = DataLoader(queries, 7, shuffle=True, collate_fn=lambda b: pad_sequence(b, batch_first=True))
tagger = Slots()
opt = torch.optim.Adam(tagger.parameters(), 0.01)

for ids in loader:
    real = ids > 0
    loss = F.cross_entropy(tagger(ids)[real], (ids % 5)[real])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
