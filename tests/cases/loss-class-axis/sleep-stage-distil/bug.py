import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

STAGES = 5


class Stager(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(7, 12, batch_first=True, bidirectional=True)
        self.proj = nn.Linear(24, STAGES)

    def forward(self, bands):
        return self.proj(self.rnn(bands)[0])


torch.manual_seed(23)
nights = torch.randn(24, 20, 7)
scorers = [(nights[..., :STAGES] + 0.4 * torch.randn(24, 20, STAGES)).argmax(-1) for _ in range(3)]
votes = sum(F.one_hot(s, STAGES) for s in scorers) / len(scorers)

stager = Stager()
xent = nn.CrossEntropyLoss()
opt = torch.optim.Adam(stager.parameters(), lr=0.01)
for bands, consensus in DataLoader(TensorDataset(nights, votes), batch_size=6):
    logits = stager(bands)
    loss = xent(logits, consensus)
    opt.zero_grad()
    loss.backward()
    opt.step()
    agree = (logits.argmax(-1) == consensus.argmax(-1)).float().mean()
    print(f"{loss.item():.3f} agreement {agree:.2f}")
