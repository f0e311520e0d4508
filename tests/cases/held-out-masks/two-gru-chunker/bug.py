import torch
import torch.nn as nn

torch.manual_seed(8)


def batch():
    lens = torch.randint(3, 12, (6,))
    x = nn.utils.rnn.pad_sequence([torch.randint(1, 30, (int(n),)) for n in lens], batch_first=True)
    return x, lens, (x % 5).masked_fill(x == 0, -100)


def backwards(h, lens):
    t = torch.arange(h.size(1)).expand(h.size(0), -1)
    idx = h.size(1) - 1 - t
    return h.gather(1, idx.unsqueeze(-1).expand_as(h))


class Chunker(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(30, 10, padding_idx=0)
        self.fw = nn.GRU(10, 14, batch_first=True)
        self.bw = nn.GRU(10, 14, batch_first=True)
        self.tag = nn.Linear(28, 5)

    def forward(self, x, lens):
        e = self.emb(x)
        f, _ = self.fw(e)
        b, _ = self.bw(backwards(e, lens))
        return self.tag(torch.cat([f, backwards(b, lens)], 2))


model = Chunker()
opt = torch.optim.Adam(model.parameters(), 0.01)
for step in range(5):
    x, lens, tags = batch()
    loss = nn.functional.cross_entropy(model(x, lens).transpose(1, 2), tags)
    opt.zero_grad()
    loss.backward()
    opt.step()
print("final loss %.5f" % loss.item())
