import torch
import torch.nn as nn
from torch.utils.data import DataLoader


class MelodyAE(nn.Module):
    def __init__(self, pitches=24, dim=16):
        super().__init__()
        self.notes = nn.Embedding(pitches, 9)
        self.encoder = nn.GRU(9, dim, batch_first=True)
        self.squash = nn.Sequential(nn.Linear(dim, 4), nn.Tanh(), nn.Linear(4, dim))
        self.decoder = nn.LSTM(9, dim, batch_first=True)
        self.pitch = nn.Linear(dim, pitches)

    def forward(self, tune):
        e = self.notes(tune)
        start = self.squash(self.encoder(e)[1])
        y, _ = self.decoder(e[:, :-1], (start, torch.zeros_like(start)))
        return self.pitch(y)


torch.manual_seed(116)
tunes = torch.randint(-2, 3, (20, 13)).cumsum(1) % 24
model = MelodyAE()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for tune in DataLoader(tunes, batch_size=5):
    loss = nn.functional.cross_entropy(model(tune).transpose(1, 2), tune[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
