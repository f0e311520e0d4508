import torch
import torch.nn as nn
import torch.nn.functional as F

MASK = 21


class Cloze(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(22, 10)
        self.rnn = nn.LSTM(10, 12, 2, batch_first=True, bidirectional=True)
        self.guess = nn.Linear(24, 21)

    def forward(self, x):
        return self.guess(self.rnn(self.emb(x))[0])


torch.manual_seed(11)
net = Cloze()
opt = torch.optim.Adam(net.parameters(), 0.01)
for peptides in torch.randint(0, 21, (24, 14)).chunk(4):
    hide = torch.rand(peptides.shape) < 0.2
    logits = net(peptides.masked_fill(hide, MASK))
    loss = F.cross_entropy(logits[hide], peptides[hide])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(int(hide.sum()), f"{loss.item():.4f}")
