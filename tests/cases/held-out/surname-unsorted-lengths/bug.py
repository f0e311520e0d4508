import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader


def batchify(rows):
    names = pad_sequence([r[0] for r in rows], batch_first=True)
    return names, torch.tensor([len(r[0]) for r in rows]), torch.tensor([r[1] for r in rows])


class Origin(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters = nn.Embedding(27, 8, padding_idx=0)
        self.rnn = nn.GRU(8, 13, batch_first=True)
        self.country = nn.Linear(13, 4)

    def forward(self, names, lengths):
        lengths, order = lengths.sort(descending=True)
        packed = pack_padded_sequence(self.letters(names), lengths, batch_first=True)
        _, h = self.rnn(packed)
        return self.country(h[0][order.argsort()])


torch.manual_seed(91)
rows = [(torch.randint(1, 27, (n,)), n % 4) for n in torch.randint(3, 12, (24,)).tolist()]
net = Origin()
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for names, lengths, country in DataLoader(rows, batch_size=6, collate_fn=batchify):
    loss = F.cross_entropy(net(names, lengths), country)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(round(loss.item(), 3))
