import torch
from torch import nn

torch.manual_seed(12)
bars = torch.randint(0, 11, (30, 7)).repeat(1, 3)


class Block(nn.Module):
    def __init__(self, ch, dilation):
        super().__init__()
        self.extra = 2 * dilation
        self.conv = nn.Conv1d(ch, ch, 3, padding=self.extra, dilation=dilation)

    def forward(self, x):
        y = self.conv(x)
        y = y[:, :, :-self.extra]
        return x + torch.relu(y)


class Drummer(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(11, 16)
        self.tcn = nn.Sequential(Block(16, 1), Block(16, 2))
        self.out = nn.Conv1d(16, 11, 1)

    def forward(self, notes):
        return self.out(self.tcn(self.emb(notes).permute(0, 2, 1)))


net = Drummer()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for chunk in bars.split(6):
    loss = nn.functional.cross_entropy(net(chunk[:, :-1]), chunk[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
