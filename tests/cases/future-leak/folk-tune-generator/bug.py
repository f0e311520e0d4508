import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Tunes(Dataset):
    def __init__(self, notes, span):
        self.notes, self.span = notes, span

    def __len__(self):
        return (len(self.notes) - 1) // self.span

    def __getitem__(self, k):
        piece = self.notes[k * self.span:(k + 1) * self.span + 1]
        return piece[:-1], piece[1:]


class Composer(nn.Module):
    def __init__(self, pitches, bidirectional):
        super().__init__()
        self.emb = nn.Embedding(pitches, 10)
        self.lstm = nn.LSTM(10, 16, batch_first=True, bidirectional=bidirectional)
        self.next_note = nn.Linear(32 if bidirectional else 16, pitches)

    def forward(self, notes):
        out, _ = self.lstm(self.emb(notes))
        return self.next_note(out)


torch.manual_seed(44)
melody = torch.randint(-2, 3, (421,)).cumsum(0) % 24
composer = Composer(24, bidirectional=True)
opt = torch.optim.Adam(composer.parameters(), lr=0.01)
for heard, upcoming in DataLoader(Tunes(melody, 14), batch_size=6):
    loss = F.cross_entropy(composer(heard).permute(0, 2, 1), upcoming)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"nll {loss.item():.3f}")
