import torch
import torch.nn as nn
from torch.utils.data import DataLoader


class CRFTagger(nn.Module):
    def __init__(self, k=4):
        super().__init__()
        self.emb = nn.Embedding(44, 8)
        self.lstm = nn.LSTM(8, 7, batch_first=True, bidirectional=True)
        self.emit = nn.Linear(14, k)
        self.trans = nn.Parameter(torch.zeros(k, k))

    def forward(self, words, tags):
        e, y = self.emit(self.lstm(self.emb(words))[0]).transpose(0, 1), tags.t()
        gold = e.gather(2, y[..., None]).squeeze(2).sum(0) + self.trans[y[:-1], y[1:]].sum(0)
        alpha = e[0]
        for step in e[1:]:
            alpha = torch.logsumexp(alpha[:, :, None] + self.trans + step[:, None], dim=1)
        return (alpha.logsumexp(1) - gold).mean()


torch.manual_seed(0)
crf = CRFTagger()
opt = torch.optim.Adam(crf.parameters(), 0.02)

for words in DataLoader(torch.randint(44, (16, 9)), batch_size=4):
    loss = crf(words, words % 4)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
