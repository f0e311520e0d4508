import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Headliner(nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.emb = nn.Embedding(vocab, 10)
        self.encoder = nn.GRU(10, 16, bidirectional=True, batch_first=True)
        self.decoder = nn.GRU(10, 16, batch_first=True)
        self.generator = nn.Linear(16, vocab)

    def forward(self, article, title):
        _, state = self.encoder(self.emb(article))
        out, _ = self.decoder(self.emb(title), state)
        return self.generator(out)


torch.manual_seed(58)
articles = torch.randint(45, (20, 15))
model = Headliner(45)
opt = torch.optim.Adam(model.parameters())

for article, title in DataLoader(TensorDataset(articles, articles[:, ::2]), batch_size=5):
    loss = F.cross_entropy(model(article, title[:, :-1]).permute(0, 2, 1), title[:, 1:])
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
