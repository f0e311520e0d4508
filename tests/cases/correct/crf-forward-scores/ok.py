import torch
from torch import nn


class CRFTagger(nn.Module):
    def __init__(self, tags=5):
        super().__init__()
        self.emb = nn.Embedding(33, 8)
        self.lstm = nn.LSTM(8, 6, bidirectional=True, batch_first=True)
        self.emit = nn.Linear(12, tags)
        self.trans = nn.Parameter(torch.zeros(tags, tags))

    def forward(self, words, tags):
        emissions = self.emit(self.lstm(self.emb(words))[0]).transpose(0, 1)
        tags = tags.t()
        gold = emissions.gather(2, tags.unsqueeze(2)).sum((0, 2))
        gold = gold + self.trans[tags[:-1], tags[1:]].sum(0)
        alpha = emissions[0]
        for e in emissions[1:]:
            alpha = torch.logsumexp(alpha.unsqueeze(2) + self.trans + e.unsqueeze(1), dim=1)
        return (alpha.logsumexp(1) - gold).mean()


torch.manual_seed(78)
crf = CRFTagger()
opt = torch.optim.Adam(crf.parameters(), 0.02)
for words in torch.randint(0, 33, (20, 8)).split(5):
    nll = crf(words, words % 5)
    opt.zero_grad()
    nll.backward()
    opt.step()
    print(f"{nll.item():.4f}")
