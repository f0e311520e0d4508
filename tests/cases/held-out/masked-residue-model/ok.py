import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

MASK = 20


class Residues(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(21, 10)
        self.lstm = nn.LSTM(10, 12, bidirectional=True, batch_first=True)
        self.out = nn.Linear(24, 20)

    def forward(self, seq):
        return self.out(self.lstm(self.emb(seq))[0])


torch.manual_seed(44)
model = Residues()
opt = torch.optim.AdamW(model.parameters(), 0.01)

for protein in DataLoader(torch.randint(20, (24, 20)), batch_size=6):
    hidden = torch.rand(protein.shape) < 0.2
    logits = model(protein.masked_fill(hidden, MASK))
    labels = protein.masked_fill(~hidden, -100)
    loss = F.cross_entropy(logits.transpose(1, 2), labels)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(round(loss.item(), 3))
