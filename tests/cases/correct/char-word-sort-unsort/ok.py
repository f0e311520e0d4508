import torch
import torch.nn as nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader, TensorDataset


class MorphTagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.chars = nn.Embedding(27, 6, padding_idx=0)
        self.spell = nn.LSTM(6, 7, bidirectional=True, batch_first=True)
        self.sentence = nn.LSTM(14, 10, bidirectional=True, batch_first=True)
        self.tags = nn.Linear(20, 4)

    def forward(self, letters):
        n_sent, n_words, n_chars = letters.shape
        flat = letters.view(-1, n_chars)
        lens, order = (flat > 0).sum(1).sort(descending=True, stable=True)
        _, (h, _) = self.spell(pack_padded_sequence(self.chars(flat[order]), lens, batch_first=True))
        words = h[:, order.argsort()].permute(1, 0, 2).reshape(n_sent, n_words, -1)
        return self.tags(self.sentence(words)[0])


torch.manual_seed(121)
letters = torch.randint(1, 27, (20, 6, 8)) * (torch.arange(8) < torch.randint(2, 9, (20, 6, 1)))
tags = letters[..., 0] % 4
tagger = MorphTagger()
opt = torch.optim.Adam(tagger.parameters(), lr=0.01)
for x, y in DataLoader(TensorDataset(letters, tags), batch_size=5):
    loss = nn.functional.cross_entropy(tagger(x).view(-1, 4), y.view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
