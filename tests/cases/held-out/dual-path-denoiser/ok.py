import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class DualPath(nn.Module):
    def __init__(self, n=6):
        super().__init__()
        self.enc = nn.Linear(1, n)
        self.intra = nn.LSTM(n, n // 2, batch_first=True, bidirectional=True)
        self.inter = nn.LSTM(n, n, batch_first=True)
        self.dec = nn.Linear(n, 1)

    def forward(self, wave, k=8):
        b, s = wave.size(0), wave.size(1) // k
        x = self.enc(wave.view(b, s, k, 1))
        x = x + self.intra(x.view(b * s, k, -1))[0].reshape(b, s, k, -1)
        y = self.inter(x.transpose(1, 2).reshape(b * k, s, -1))[0]
        x = x + y.reshape(b, k, s, -1).transpose(1, 2)
        return self.dec(x).reshape(b, -1)


torch.manual_seed(22)
clean = torch.sin(torch.rand(12, 1) * torch.arange(40))
net = DualPath()
opt = torch.optim.Adam(net.parameters(), 0.01)

for target in DataLoader(clean, batch_size=4):
    loss = F.mse_loss(net(target + 0.2 * torch.randn_like(target)), target)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
