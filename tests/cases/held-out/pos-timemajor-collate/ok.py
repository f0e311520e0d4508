import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader


def collate(pairs):
    words, tags = zip(*pairs)
    return pad_sequence(words), pad_sequence(tags, padding_value=-100)


class Tagger(nn.Module):
    def __init__(self, n_words, n_tags):
        super().__init__()
        self.embedding = nn.Embedding(n_words, 10)
        self.bilstm = nn.LSTM(10, 13, bidirectional=True)
        self.hidden2tag = nn.Linear(26, n_tags)

    def forward(self, words):
        feats, _ = self.bilstm(self.embedding(words))
        return self.hidden2tag(feats)


torch.manual_seed(57)
sentences = [torch.randint(1, 64, (6 + i % 7,)) for i in range(20)]
tagger = Tagger(64, 7)
opt = torch.optim.Adam(tagger.parameters(), 0.01)

for words, tags in DataLoader([(s, s % 7) for s in sentences], 5, collate_fn=collate):
    loss = F.cross_entropy(tagger(words).view(-1, 7), tags.view(-1))
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("train loss: %.3f" % loss.item())
