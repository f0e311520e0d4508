import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class VAD(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 10, batch_first=True)
        self.voiced = nn.Linear(10, 2)

    def forward(self, feats, frames):
        packed = pack_padded_sequence(feats, frames, batch_first=True, enforce_sorted=False)
        hidden, _ = self.lstm(packed)
        hidden, _ = pad_packed_sequence(hidden)
        return self.voiced(hidden).reshape(-1, 2)


torch.manual_seed(53)
vad = VAD()
opt = torch.optim.Adam(vad.parameters(), 0.02)
for _ in range(4):
    calls = [torch.randn(n, 6) for n in torch.randint(7, 15, (4,)).tolist()]
    feats = pad_sequence(calls, batch_first=True)
    speech = pad_sequence([(c[:, 0] > 0).long() for c in calls], batch_first=True, padding_value=-1)
    loss = F.cross_entropy(vad(feats, [len(c) for c in calls]), speech.view(-1), ignore_index=-1)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
