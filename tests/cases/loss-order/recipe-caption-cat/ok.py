import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Captioner(nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.see = nn.Linear(20, 16)
        self.word = nn.Embedding(vocab, 10)
        self.cell = nn.GRUCell(10, 16)
        self.say = nn.Linear(16, vocab)

    def forward(self, photo, prefix):
        h = self.see(photo).tanh()
        steps = []
        for i in range(prefix.size(1)):
            h = self.cell(self.word(prefix[:, i]), h)
            steps.append(self.say(h))
        return torch.cat(steps)


torch.manual_seed(27)
photos = torch.randn(28, 20)
captions = (photos.argmax(1, keepdim=True) + torch.arange(10)) % 33
net = Captioner(33)
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for photo, cap in DataLoader(TensorDataset(photos, captions), batch_size=7):
    logits = net(photo, cap[:, :-1])
    gold = cap[:, 1:].t().reshape(-1)
    loss = F.cross_entropy(logits, gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"ppl {loss.exp().item():.2f}")
