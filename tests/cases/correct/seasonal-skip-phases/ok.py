import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)


class SkipNet(nn.Module):
    def __init__(self, series=3, period=4):
        super().__init__()
        self.period = period
        self.conv = nn.Conv1d(series, 8, 3)
        self.main = nn.GRU(8, 10)
        self.skip = nn.GRU(8, 5)
        self.out = nn.Linear(10 + 5 * period, series)

    def forward(self, x):
        n = x.size(0)
        c = F.relu(self.conv(x.transpose(1, 2)))
        _, r = self.main(c.permute(2, 0, 1))
        cycles = c.size(2) // self.period
        s = c[:, :, -cycles * self.period:].reshape(n, 8, cycles, self.period)
        s = s.permute(2, 0, 3, 1).reshape(cycles, n * self.period, 8)
        _, s = self.skip(s)
        return self.out(torch.cat([r[0], s.view(n, -1)], 1))


net = SkipNet()
opt = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(3):
    load = torch.randn(6, 24, 3).cumsum(1)
    loss = F.l1_loss(net(load[:, :-1]), load[:, -1])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
