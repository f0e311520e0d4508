import torch
from torch import nn
from torch.utils.data import DataLoader

AMINO, MASK = 20, 20


def corrupt(seqs, rate=0.2):
    hidden = torch.rand(seqs.shape) < rate
    return seqs.masked_fill(hidden, MASK), seqs.masked_fill(~hidden, -100)


class ProteinLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(AMINO + 1, 10)
        self.lstm = nn.LSTM(10, 14, batch_first=True, bidirectional=True)
        self.out = nn.Linear(28, AMINO)

    def forward(self, residues):
        return self.out(self.lstm(self.emb(residues))[0])


torch.manual_seed(21)
proteins = (torch.randint(AMINO, (32, 1)) + torch.arange(20)) % AMINO
lm = ProteinLM()
opt = torch.optim.Adam(lm.parameters(), lr=0.02)
for seqs in DataLoader(proteins, batch_size=8):
    x, y = corrupt(seqs)
    loss = nn.functional.cross_entropy(lm(x).permute(0, 2, 1), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"masked loss {loss.item():.3f}")
