import torch
from torch import nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader


def collate(items):
    feats, phones = zip(*items)
    return pad_sequence(feats), torch.cat(phones), [len(f) for f in feats], [len(p) for p in phones]


class Acoustic(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(9, 16, 2)
        self.proj = nn.Linear(16, 11)

    def forward(self, feats):
        hidden, _ = self.lstm(feats)
        return F.log_softmax(self.proj(hidden), dim=2)


torch.manual_seed(74)
utterances = [(torch.randn(17 + i % 6, 9), torch.randint(1, 11, (3 + i % 3,))) for i in range(16)]
am = Acoustic()
opt = torch.optim.Adam(am.parameters(), lr=0.01)

for feats, phones, n_frames, n_phones in DataLoader(utterances, 4, collate_fn=collate):
    loss = F.ctc_loss(am(feats), phones, n_frames, n_phones)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
