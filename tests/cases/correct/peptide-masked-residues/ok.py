import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

RESIDUES, MASK = 20, 20


def corrupt(chains):
    chains = torch.stack(chains)
    hidden = torch.rand(chains.shape) < 0.25
    return chains.masked_fill(hidden, MASK), chains.masked_fill(~hidden, -100)


class Infill(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(RESIDUES + 1, 8)
        self.lstm = nn.LSTM(8, 12, 2, batch_first=True, bidirectional=True)
        self.lm_head = nn.Linear(24, RESIDUES)

    def forward(self, x):
        return self.lm_head(self.lstm(self.emb(x))[0])


torch.manual_seed(204)
peptides = [(torch.arange(20) * (1 + i % 3) + i) % RESIDUES for i in range(28)]
model = Infill()
opt = torch.optim.AdamW(model.parameters(), lr=0.01)
for x, labels in DataLoader(peptides, batch_size=7, collate_fn=corrupt):
    loss = F.cross_entropy(model(x).reshape(-1, RESIDUES), labels.reshape(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"mlm {loss.item():.4f}")
