import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader


class Summariser(nn.Module):
    def __init__(self, vocab, size=12, depth=2):
        super().__init__()
        self.size, self.depth = size, depth
        self.emb = nn.Embedding(vocab, 10)
        self.encoder = nn.GRU(10, size, depth)
        self.bridge = nn.Linear(size * depth, size * depth)
        self.decoder = nn.GRU(10, size, depth)
        self.generator = nn.Linear(size, vocab)

    def forward(self, article, summary):
        _, final = self.encoder(self.emb(article))
        flat = final.transpose(0, 1).reshape(-1, self.size * self.depth)
        mixed = torch.tanh(self.bridge(flat))
        start = mixed.view(-1, self.depth, self.size).transpose(0, 1).contiguous()
        y, _ = self.decoder(self.emb(summary), start)
        return self.generator(y)


def collate(articles):
    return pad_sequence(articles), pad_sequence([F.pad(a[-5:], (1, 0), value=1) for a in articles])


torch.manual_seed(106)
news = [torch.randint(2, 40, (15,)) for _ in range(16)]
model = Summariser(40)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for article, summary in DataLoader(news, batch_size=4, collate_fn=collate):
    logits = model(article, summary[:-1])
    loss = F.cross_entropy(logits.view(-1, 40), summary[1:].view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"xent {loss.item():.4f}")
