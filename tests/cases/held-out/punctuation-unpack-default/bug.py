import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader


def pad(batch):
    batch = sorted(batch, key=len, reverse=True)
    words = pad_sequence(batch, batch_first=True)
    return words, (words % 4).masked_fill(words == 0, -1), [len(s) for s in batch]


class Punctuator(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(58, 9, padding_idx=0)
        self.gru = nn.GRU(9, 11, batch_first=True, bidirectional=True)
        self.mark = nn.Linear(22, 4)

    def forward(self, words, lengths):
        out, _ = self.gru(pack_padded_sequence(self.emb(words), lengths, batch_first=True))
        out, _ = pad_packed_sequence(out)
        return self.mark(out.reshape(-1, 22))


torch.manual_seed(96)
transcripts = [torch.randint(1, 58, (7 + i % 6,)) for i in range(20)]
model = Punctuator()
opt = torch.optim.Adam(model.parameters(), 0.01)

for words, marks, lengths in DataLoader(transcripts, batch_size=5, collate_fn=pad):
    loss = F.cross_entropy(model(words, lengths), marks.view(-1), ignore_index=-1)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
