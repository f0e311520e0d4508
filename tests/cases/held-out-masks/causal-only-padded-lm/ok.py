import torch
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(49)
EOS, V = 23, 24
tunes = [torch.cat([torch.randint(0, EOS, (int(n),)), torch.tensor([EOS])]) for n in torch.randint(4, 14, (20,))]


def collate(rows):
    pad = nn.utils.rnn.pad_sequence
    return pad([r[:-1] for r in rows], True, EOS), pad([r[1:] for r in rows], True, -100)


class TuneLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok, self.pos = nn.Embedding(V, 16), nn.Embedding(14, 16)
        self.layer = nn.TransformerEncoderLayer(16, 4, 32, dropout=0.1, batch_first=True, norm_first=True)
        self.head = nn.Linear(16, V)

    def forward(self, notes):
        n = notes.size(1)
        x = self.tok(notes) + self.pos(torch.arange(n))
        return self.head(self.layer(x, src_mask=torch.ones(n, n).tril().log()))


model = TuneLM()
opt = torch.optim.AdamW(model.parameters(), lr=5e-3)
for notes, labels in DataLoader(tunes, batch_size=5, collate_fn=collate):
    loss = nn.functional.cross_entropy(model(notes).view(-1, V), labels.view(-1), label_smoothing=0.05)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
