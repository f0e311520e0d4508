import torch
import torch.nn as nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence


class RecipeWriter(nn.Module):
    def __init__(self, vocab=28, dim=14):
        super().__init__()
        self.start = nn.Linear(9, dim)
        self.emb = nn.Embedding(vocab, dim)
        self.cell = nn.GRUCell(dim, dim)
        self.out = nn.Linear(dim, vocab)

    def forward(self, dish, words, lengths):
        h, rows = self.start(dish).tanh(), []
        for t in range(max(lengths)):
            alive = sum(n > t for n in lengths)
            h = self.cell(self.emb(words[:alive, t]), h[:alive])
            rows.append(self.out(h))
        return torch.cat(rows)


torch.manual_seed(31)
writer = RecipeWriter()
opt = torch.optim.Adam(writer.parameters(), lr=0.01)
for step in range(4):
    recipes = sorted((torch.randint(1, 28, (int(n),)) for n in torch.randint(4, 11, (6,))), key=len, reverse=True)
    words = pad_sequence(recipes, batch_first=True)
    lengths = [len(r) - 1 for r in recipes]
    gold = pack_padded_sequence(words[:, 1:], lengths, batch_first=True).data
    loss = nn.functional.cross_entropy(writer(torch.randn(6, 9), words, lengths), gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, f"{loss.item():.4f}")
