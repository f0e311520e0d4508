import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader


class WordAttention(nn.Module):
    def __init__(self, n_words, size):
        super().__init__()
        self.lookup = nn.Embedding(n_words, size, padding_idx=0)
        self.gru = nn.GRU(size, size, bidirectional=True)
        self.key = nn.Linear(2 * size, 2 * size)
        self.context = nn.Parameter(torch.randn(2 * size) * 0.3)
        self.stars = nn.Linear(2 * size, 5)

    def forward(self, words):
        annotations, _ = self.gru(self.lookup(words))
        energy = torch.tanh(self.key(annotations)) @ self.context
        energy = energy.masked_fill(words == 0, -1e4)
        alpha = F.softmax(energy, dim=0)
        return self.stars((alpha.unsqueeze(2) * annotations).sum(0))


def batchify(rows):
    return pad_sequence([r[0] for r in rows]), torch.tensor([r[1] for r in rows])


torch.manual_seed(7)
reviews = [(torch.randint(1, 80, (8 + i % 6,)), i % 5) for i in range(30)]
model = WordAttention(80, 12)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for words, stars in DataLoader(reviews, batch_size=6, shuffle=True, collate_fn=batchify):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(words), stars)
    loss.backward()
    optimizer.step()
    print(round(loss.item(), 4))
