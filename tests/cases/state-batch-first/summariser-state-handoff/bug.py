import torch
import torch.nn as nn
import torch.nn.functional as F


class Summariser(nn.Module):
    def __init__(self, vocab=32, d=12):
        super().__init__()
        self.shared = nn.Embedding(vocab, d)
        self.reader = nn.LSTM(d, d, num_layers=2, batch_first=True)
        self.writer = nn.LSTM(d, d, num_layers=2, batch_first=True)
        self.vocab = nn.Linear(d, vocab)

    def forward(self, article, title):
        _, state = self.reader(self.shared(article))
        state = tuple(s.transpose(0, 1).contiguous() for s in state)
        out, _ = self.writer(self.shared(title), state)
        return self.vocab(out)


torch.manual_seed(54)
articles = torch.randint(0, 32, (8, 20))
model = Summariser()
opt = torch.optim.Adam(model.parameters(), 0.01)
for article in articles.split(2):
    title = article[:, ::4]
    loss = F.cross_entropy(model(article, title[:, :-1]).transpose(1, 2), title[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
