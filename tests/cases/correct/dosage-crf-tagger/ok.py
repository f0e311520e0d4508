import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

TAGS = 4


class CrfTagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(48, 9)
        self.lstm = nn.LSTM(9, 7, bidirectional=True)
        self.emit = nn.Linear(14, TAGS)
        self.trans = nn.Parameter(torch.zeros(TAGS, TAGS))

    def forward(self, words, tags):
        e = self.emit(self.lstm(self.emb(words).transpose(0, 1))[0])
        tags = tags.transpose(0, 1)
        gold = e.gather(2, tags.unsqueeze(2)).sum((0, 2)) + self.trans[tags[:-1], tags[1:]].sum(0)
        alpha = e[0]
        for e_t in e[1:]:
            alpha = torch.logsumexp(alpha.unsqueeze(2) + self.trans + e_t.unsqueeze(1), dim=1)
        return (alpha.logsumexp(1) - gold).mean()


torch.manual_seed(212)
notes = torch.randint(48, (16, 11))
model = CrfTagger()
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for words, tags in DataLoader(TensorDataset(notes, notes % TAGS), batch_size=4):
    nll = model(words, tags)
    opt.zero_grad()
    nll.backward()
    opt.step()
    print(f"{nll.item():.3f}")
