import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

torch.manual_seed(16)
PHONES = 8


def utterances(n):
    labels = [torch.randint(1, PHONES, (int(k),)) for k in torch.randint(2, 6, (n,))]
    feats = [torch.eye(PHONES)[y].repeat_interleave(3, 0) + 0.3 * torch.randn(3 * len(y), PHONES) for y in labels]
    return feats, torch.cat(labels), torch.tensor([len(y) for y in labels])


class Acoustic(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(PHONES, 11, bidirectional=True)
        self.proj = nn.Linear(22, PHONES)

    def forward(self, feats):
        out, frames = pad_packed_sequence(self.rnn(pack_sequence(feats, enforce_sorted=False))[0])
        return self.proj(out).log_softmax(2), frames


am = Acoustic()
ctc = nn.CTCLoss(blank=0)
opt = torch.optim.Adam(am.parameters(), lr=0.01)
for it in range(4):
    feats, labels, label_lens = utterances(5)
    emissions, frames = am(feats)
    loss = ctc(emissions, labels, frames, label_lens)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("ctc", round(loss.item(), 4))
