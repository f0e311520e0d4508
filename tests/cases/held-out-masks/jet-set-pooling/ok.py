import torch
import torch.nn as nn
from torch.utils.data import DataLoader

torch.manual_seed(37)
jets = [(torch.randn(int(torch.randint(4, 14, ())), 5) + i % 2, i % 2) for i in range(32)]


def collate(b):
    x = nn.utils.rnn.pad_sequence([p for p, _ in b], batch_first=True)
    n = torch.tensor([len(p) for p, _ in b])
    return x, torch.arange(x.size(1)) < n[:, None], torch.tensor([y for _, y in b])


class Slots(nn.Module):
    def __init__(self, d=16):
        super().__init__()
        self.lift = nn.Linear(5, d)
        self.mix = nn.MultiheadAttention(d, 2, batch_first=True)
        self.slots = nn.Parameter(torch.randn(3, d))
        self.fc = nn.Linear(3 * d, 2)

    def forward(self, particles, present):
        h = self.lift(particles)
        h = h + self.mix(h, h, h, key_padding_mask=~present)[0]
        share = torch.softmax(self.slots @ h.mT / 4, dim=1) * present[:, None]
        share = share / (share.sum(2, keepdim=True) + 1e-8)
        return self.fc((share @ h).flatten(1))


net = Slots()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for particles, present, y in DataLoader(jets, batch_size=8, collate_fn=collate):
    loss = nn.functional.cross_entropy(net(particles, present), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
