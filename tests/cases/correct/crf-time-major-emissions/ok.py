import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

TAGS = 5


class BiGruCrf(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(30, 8)
        self.gru = nn.GRU(8, 7, batch_first=True, bidirectional=True)
        self.emit = nn.Linear(14, TAGS)
        self.trans = nn.Parameter(0.1 * torch.randn(TAGS, TAGS))

    def forward(self, words, tags):
        emissions = self.emit(self.gru(self.emb(words))[0]).transpose(0, 1)
        tags = tags.t()
        gold = emissions.gather(2, tags.unsqueeze(2)).sum((0, 2)) + self.trans[tags[:-1], tags[1:]].sum(0)
        alpha = emissions[0]
        for scores in emissions[1:]:
            alpha = torch.logsumexp(alpha.unsqueeze(2) + self.trans + scores.unsqueeze(1), dim=1)
        return (alpha.logsumexp(1) - gold).mean()


torch.manual_seed(136)
addresses = torch.randint(30, (28, 5))
model = BiGruCrf()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for words, tags in DataLoader(TensorDataset(addresses, addresses % TAGS), batch_size=7):
    nll = model(words, tags)
    opt.zero_grad()
    nll.backward()
    opt.step()
    print(f"{nll.item():.4f}")
