import torch
import torch.nn as nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

torch.manual_seed(13)
PAD, BOS, EOS = 0, 1, 2
numbers = [torch.randint(3, 13, (int(n),)) for n in torch.randint(3, 9, (20,))]


def collate(rows):
    tgt = [torch.cat([torch.tensor([BOS]), r.flip(0), torch.tensor([EOS])]) for r in rows]
    return pad_sequence(rows, batch_first=True), pad_sequence(tgt, batch_first=True)


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok = nn.Embedding(13, 16, padding_idx=PAD)
        self.pos = nn.Embedding(12, 16)
        self.net = nn.Transformer(16, 2, 1, 1, 32, dropout=0.0, batch_first=True)
        self.gen = nn.Linear(16, 13)

    def embed(self, ids):
        return self.tok(ids) + self.pos(torch.arange(ids.size(1)))

    def forward(self, src, tgt):
        masks = dict(src_key_padding_mask=src == PAD, memory_key_padding_mask=src == PAD, tgt_key_padding_mask=tgt == PAD)
        return self.gen(self.net(self.embed(src), self.embed(tgt), **masks))


model = Seq2Seq()
opt = torch.optim.Adam(model.parameters(), lr=5e-3)
for src, tgt in DataLoader(numbers, batch_size=5, collate_fn=collate):
    logits = model(src, tgt[:, :-1])
    loss = nn.functional.cross_entropy(logits.reshape(-1, 13), tgt[:, 1:].reshape(-1), ignore_index=PAD)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"train loss {loss.item():.5f}")
