import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Chords(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(12, 10, batch_first=True, bidirectional=True)
        self.name = nn.Linear(20, 24)

    def forward(self, chroma):
        return self.name(self.gru(chroma)[0])


def songs(n, beats):
    chords = torch.randint(24, (n, beats))
    return TensorDataset(F.one_hot(chords % 12, 12) + torch.rand(n, beats, 12), chords)


torch.manual_seed(12)
model = Chords()
opt = torch.optim.Adam(model.parameters())

for chroma, chords in DataLoader(songs(20, 16), batch_size=5):
    logits = model(chroma)
    loss = F.cross_entropy(logits, chords)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
