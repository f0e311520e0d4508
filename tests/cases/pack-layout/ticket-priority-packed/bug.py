import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader

torch.manual_seed(3)
MAX_TOKENS = 8
tickets = [(torch.randint(1, 40, (n,)), n % 3) for n in torch.randint(5, 16, (32,)).tolist()]


def collate(items):
    texts = [text[:MAX_TOKENS] for text, _ in items]
    padded = pad_sequence(texts)
    return padded, [len(t) for t in texts], torch.tensor([p for _, p in items])


class Triage(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(40, 10, padding_idx=0)
        self.gru = nn.GRU(10, 14, batch_first=True)
        self.priority = nn.Linear(14, 3)

    def forward(self, ids, sizes):
        seq = pack_padded_sequence(self.words(ids), sizes, batch_first=True, enforce_sorted=False)
        _, final = self.gru(seq)
        return self.priority(final[0])


net = Triage()
opt = torch.optim.Adam(net.parameters(), 0.01)
for ids, sizes, level in DataLoader(tickets, batch_size=8, collate_fn=collate):
    loss = F.cross_entropy(net(ids, sizes), level)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
