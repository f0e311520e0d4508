import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


class Reviews(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(40, 7, padding_idx=0)
        self.gru = nn.GRU(7, 11, batch_first=True)
        self.stars = nn.Linear(11, 5)

    def forward(self, ids):
        lens, order = ids.ne(0).sum(1).sort(descending=True)
        out, _ = self.gru(pack_padded_sequence(self.emb(ids[order]), lens, batch_first=True))
        out, _ = pad_packed_sequence(out, batch_first=True)
        last = out.reshape(-1, 11)[torch.arange(len(ids)) * out.size(1) + lens - 1]
        return self.stars(last[order.argsort()])


torch.manual_seed(80)
net = Reviews()
opt = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(4):
    docs = [torch.randint(1, 40, (n,)) for n in torch.randint(2, 8, (7,)).tolist()]
    loss = F.cross_entropy(net(pad_sequence(docs, batch_first=True)), torch.stack([d[-1] % 5 for d in docs]))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
