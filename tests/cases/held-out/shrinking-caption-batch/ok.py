import torch
from torch import nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.see = nn.Linear(20, 12)
        self.emb = nn.Embedding(30, 8)
        self.cell = nn.LSTMCell(8, 12)
        self.word = nn.Linear(12, 30)

    def forward(self, image, caption, lengths):
        h = c = self.see(image).tanh()
        scores = []
        for t in range(max(lengths)):
            live = sum(n > t for n in lengths)
            h, c = self.cell(self.emb(caption[:live, t]), (h[:live], c[:live]))
            scores.append(self.word(h))
        return torch.cat(scores)


torch.manual_seed(8)
model = Captioner()
opt = torch.optim.Adam(model.parameters(), 0.01)

for _ in range(4):
    lengths = sorted(torch.randint(3, 9, (5,)).tolist(), reverse=True)
    caption = pad_sequence([torch.randint(1, 30, (n + 1,)) for n in lengths], batch_first=True)
    gold = pack_padded_sequence(caption[:, 1:], lengths, batch_first=True).data
    loss = F.cross_entropy(model(torch.randn(5, 20), caption, lengths), gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
