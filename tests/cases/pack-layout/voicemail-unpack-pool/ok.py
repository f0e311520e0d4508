import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader

MAX_FRAMES = BATCH = 12


def collate(items):
    clips = [c[:MAX_FRAMES] for c, _ in items]
    lengths = torch.tensor([len(c) for c in clips])
    return pad_sequence(clips, batch_first=True), lengths, torch.tensor([y for _, y in items])


class Urgency(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(13, 9, batch_first=True)
        self.clf = nn.Linear(9, 3)

    def forward(self, mfcc, lengths):
        packed = pack_padded_sequence(mfcc, lengths, batch_first=True, enforce_sorted=False)
        out, _ = pad_packed_sequence(self.rnn(packed)[0], batch_first=True, total_length=MAX_FRAMES)
        return self.clf(out.sum(1) / lengths.unsqueeze(1))


torch.manual_seed(14)
voicemails = [(torch.randn(5 + (i * 7) % 11, 13) + i % 3, i % 3) for i in range(48)]
model = Urgency()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for mfcc, lengths, y in DataLoader(voicemails, BATCH, collate_fn=collate):
    loss = F.cross_entropy(model(mfcc, lengths), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss: {loss.item():.4f}")
