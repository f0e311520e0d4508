import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.word = nn.Embedding(28, 9)
        self.cell = nn.GRUCell(9, 13)
        self.out = nn.Linear(13, 28)

    def forward(self, h, caps, lens):
        rows = []
        for t in range(max(lens)):
            alive = sum(n > t for n in lens)
            h = self.cell(self.word(caps[:alive, t]), h[:alive])
            rows.append(self.out(h))
        return torch.cat(rows, 0)


torch.manual_seed(12)
dec = Decoder()
opt = torch.optim.Adam(dec.parameters(), 0.01)
for _ in range(4):
    caps = torch.randint(0, 28, (5, 9))
    lens = sorted(torch.randint(3, 9, (5,)).tolist(), reverse=True)
    gold = pack_padded_sequence(caps[:, 1:], lens, batch_first=True).data
    loss = F.cross_entropy(dec(torch.randn(5, 13), caps, lens), gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
