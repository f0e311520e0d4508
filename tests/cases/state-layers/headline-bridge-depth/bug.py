import torch
import torch.nn.functional as F
from torch import nn


class Headliner(nn.Module):
    def __init__(self, vocab=40, d=12, depth=2):
        super().__init__()
        self.depth = depth
        self.emb = nn.Embedding(vocab, d)
        self.reader = nn.GRU(d, d, bidirectional=True)
        self.bridge = nn.Linear(2 * d, d)
        self.writer = nn.GRU(d, d, num_layers=depth)
        self.gen = nn.Linear(d, vocab)

    def forward(self, article, title):
        _, h = self.reader(self.emb(article))
        h = self.bridge(torch.cat([h[0], h[1]], dim=1)).unsqueeze(0)
        out, _ = self.writer(self.emb(title), h)
        return self.gen(out)


torch.manual_seed(10)
model = Headliner()
opt = torch.optim.Adam(model.parameters())
for _ in range(4):
    article = torch.randint(40, (17, 5))
    title = article[::3]
    loss = F.cross_entropy(model(article, title[:-1]).view(-1, 40), title[1:].reshape(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
