import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class Tunes(Dataset):
    def __init__(self, notes, span):
        self.notes, self.span = notes, span

    def __len__(self):
        return len(self.notes) - self.span

    def __getitem__(self, i):
        return self.notes[i:i + self.span], self.notes[i + 1:i + self.span + 1]


class Composer(nn.Module):
    def __init__(self, pitches, both_ways=True):
        super().__init__()
        self.emb = nn.Embedding(pitches, 9)
        self.lstm = nn.LSTM(9, 17, batch_first=True, bidirectional=both_ways)
        self.next_note = nn.Linear(17 * (1 + both_ways), pitches)

    def forward(self, notes):
        out, _ = self.lstm(self.emb(notes))
        return self.next_note(out)


torch.manual_seed(95)
melody = torch.randint(-2, 3, (48,)).cumsum(0) % 24
composer = Composer(24)
opt = torch.optim.Adam(composer.parameters(), lr=0.01)

for notes, following in DataLoader(Tunes(melody, 16), batch_size=8, shuffle=True):
    loss = F.cross_entropy(composer(notes).view(-1, 24), following.view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
