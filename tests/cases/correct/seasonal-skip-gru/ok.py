import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

PERIOD, DAYS, SERIES = 6, 4, 3


class SkipNet(nn.Module):
    def __init__(self, ch=8, hid=10, skip_hid=5):
        super().__init__()
        self.conv = nn.Conv1d(SERIES, ch, 3, padding=1)
        self.gru = nn.GRU(ch, hid)
        self.skip = nn.GRU(ch, skip_hid)
        self.out = nn.Linear(hid + PERIOD * skip_hid, SERIES)

    def forward(self, window):
        n = window.size(0)
        c = torch.relu(self.conv(window.transpose(1, 2)))
        _, recent = self.gru(c.permute(2, 0, 1))
        s = c.view(n, -1, DAYS, PERIOD).permute(2, 0, 3, 1).reshape(DAYS, n * PERIOD, -1)
        _, seasonal = self.skip(s)
        return self.out(torch.cat([recent.squeeze(0), seasonal.view(n, -1)], 1))


torch.manual_seed(25)
load = torch.sin(torch.arange(60.0)[:, None] * 6.283 / PERIOD + torch.rand(SERIES)) + 0.1 * torch.randn(60, SERIES)
spans = load.unfold(0, PERIOD * DAYS + 1, 1).transpose(1, 2)
net = SkipNet()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for x, y in DataLoader(TensorDataset(spans[:, :-1], spans[:, -1]), batch_size=9, shuffle=True):
    loss = nn.functional.l1_loss(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
