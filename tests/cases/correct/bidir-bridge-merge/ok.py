import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def merge_directions(s):
    rows, n, width = s.shape
    return s.view(rows // 2, 2, n, width).transpose(1, 2).contiguous().view(rows // 2, n, 2 * width)


class Translator(nn.Module):
    def __init__(self, vocab=25):
        super().__init__()
        self.src_emb, self.tgt_emb = nn.Embedding(vocab, 8), nn.Embedding(vocab, 8)
        self.enc = nn.LSTM(8, 10, 2, batch_first=True, bidirectional=True)
        self.dec = nn.LSTM(8, 20, 2, batch_first=True)
        self.gen = nn.Linear(40, vocab)

    def forward(self, src, tgt):
        memory, (h, c) = self.enc(self.src_emb(src))
        y, _ = self.dec(self.tgt_emb(tgt), (merge_directions(h), merge_directions(c)))
        align = torch.bmm(memory, y.transpose(1, 2)).softmax(dim=1)
        context = torch.einsum("bst,bsd->btd", align, memory)
        return self.gen(torch.cat([y, context], -1))


torch.manual_seed(32)
source = torch.randint(1, 25, (10, 7))
target = nn.functional.pad(source.flip(1), (1, 0))
model = Translator()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for src, tgt in DataLoader(TensorDataset(source, target), batch_size=2):
    loss = nn.functional.cross_entropy(model(src, tgt[:, :-1]).mT, tgt[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
