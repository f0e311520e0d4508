import torch
import torch.nn as nn
import torch.nn.functional as F


class CharWordTagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.chars = nn.Embedding(27, 6)
        self.spell = nn.GRU(6, 8, batch_first=True)
        self.words = nn.Embedding(40, 7)
        self.sentence = nn.LSTM(15, 12)
        self.tags = nn.Linear(12, 5)

    def forward(self, word_ids, letters):
        _, shape = self.spell(self.chars(letters))
        joined = torch.cat([self.words(word_ids), shape[0]], dim=1)
        out, _ = self.sentence(joined.view(len(word_ids), 1, -1))
        return F.log_softmax(self.tags(out.view(len(word_ids), -1)), dim=1)


torch.manual_seed(20)
lexicon = torch.randint(0, 27, (40, 5))
tagger = CharWordTagger()
opt = torch.optim.SGD(tagger.parameters(), 0.1)
for n in (6, 9, 4, 7):
    ids = torch.randint(0, 40, (n,))
    loss = F.nll_loss(tagger(ids, lexicon[ids]), lexicon[ids, -1] % 5)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
