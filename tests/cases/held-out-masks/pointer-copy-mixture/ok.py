import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

torch.manual_seed(51)
V, BOS = 21, 1


def pairs(n):
    src = [torch.randint(2, V, (int(k),)) for k in torch.randint(4, 12, (n,))]
    tgt = [F.pad(s[::2], (1, 0), value=BOS) for s in src]
    return pad_sequence(src, batch_first=True), pad_sequence(tgt, batch_first=True)


class Pointer(nn.Module):
    def __init__(self, d=14):
        super().__init__()
        self.emb = nn.Embedding(V, d, padding_idx=0)
        self.enc, self.dec = nn.GRU(d, d, batch_first=True), nn.GRU(d, d, batch_first=True)
        self.vocab, self.gate = nn.Linear(2 * d, V), nn.Linear(2 * d, 1)

    def forward(self, src, prev):
        mem, h = self.enc(pack_padded_sequence(self.emb(src), (src > 0).sum(1), True, False))
        mem, _ = pad_packed_sequence(mem, batch_first=True)
        s, _ = self.dec(self.emb(prev), h)
        att = (s @ mem.mT - 1e4 * (src == 0)[:, None]).softmax(2)
        z = torch.cat([s, att @ mem], 2)
        g = self.gate(z).sigmoid()
        return (g * self.vocab(z).softmax(2)).scatter_add(2, src[:, None].expand_as(att), (1 - g) * att)


net = Pointer()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for it in range(4):
    src, tgt = pairs(5)
    probs = net(src, tgt[:, :-1])
    loss = F.nll_loss((probs + 1e-9).log().transpose(1, 2), tgt[:, 1:], ignore_index=0)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
