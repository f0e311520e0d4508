import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import PackedSequence, pack_sequence
from torch.utils.data import DataLoader


class Stress(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(30, 7)
        self.gru = nn.GRU(7, 9, bidirectional=True, batch_first=True)
        self.out = nn.Linear(18, 3)

    def forward(self, p):
        x = PackedSequence(self.emb(p.data), p.batch_sizes, p.sorted_indices, p.unsorted_indices)
        return self.out(self.gru(x)[0].data)


def collate(words):
    words.sort(key=len, reverse=True)
    return pack_sequence(words), pack_sequence([w % 3 for w in words])


torch.manual_seed(24)
lexicon = [torch.randint(30, (2 + i % 7,)) for i in range(24)]
model = Stress()
opt = torch.optim.Adam(model.parameters(), 0.01)

for phones, stress in DataLoader(lexicon, batch_size=6, collate_fn=collate):
    loss = F.cross_entropy(model(phones), stress.data)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(round(loss.item(), 3))
