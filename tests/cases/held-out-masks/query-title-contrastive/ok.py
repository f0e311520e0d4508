import random
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

random.seed(39)
torch.manual_seed(39)
titles = [random.choices(range(1, 60), k=random.randint(5, 12)) for _ in range(32)]
pairs = [(t[:random.randint(2, 4)], t) for t in titles]


def collate(b):
    return [pad_sequence([torch.tensor(s) for s in side], batch_first=True) for side in zip(*b)]


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(60, 14, padding_idx=0)
        self.gru = nn.GRU(14, 10, batch_first=True, bidirectional=True)

    def forward(self, ids):
        _, h = self.gru(pack_padded_sequence(self.emb(ids), ids.ne(0).sum(1), batch_first=True, enforce_sorted=False))
        return F.normalize(h.transpose(0, 1).flatten(1), dim=1)


tower = Tower()
opt = torch.optim.Adam(tower.parameters(), lr=0.01)
for query, title in torch.utils.data.DataLoader(pairs, batch_size=8, collate_fn=collate):
    sim = tower(query) @ tower(title).T / 0.1
    loss = -(sim.log_softmax(0).diagonal() + sim.log_softmax(1).diagonal()).mean() / 2
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"infonce {loss.item():.4f}")
