import torch
from torch import nn

torch.manual_seed(38)


def clips(n):
    lens = torch.randint(5, 17, (n,))
    word = torch.randint(0, 4, (n,))
    x = nn.utils.rnn.pad_sequence([torch.randn(int(k), 8) + 0.5 * w for k, w in zip(lens, word)], batch_first=True)
    return x, lens, word


class Spotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.inp = nn.Linear(8, 20)
        self.bn = nn.BatchNorm1d(20)
        self.conv = nn.Conv1d(20, 20, 3, padding=1)
        self.fc = nn.Linear(20, 4)

    def forward(self, x, lens):
        valid = torch.arange(x.size(1)) < lens.unsqueeze(1)
        h = x.new_zeros(x.size(0), x.size(1), 20)
        h[valid] = torch.relu(self.bn(self.inp(x[valid])))
        h = self.conv(h.transpose(1, 2))
        return self.fc(h.masked_fill(~valid.unsqueeze(1), float("-inf")).max(2).values)


net = Spotter()
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for step in range(5):
    x, lens, word = clips(6)
    loss = nn.functional.cross_entropy(net(x, lens), word)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("loss", loss.item())
