import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class DualPath(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.enc = nn.Conv1d(1, n, 3, padding=1)
        self.intra = nn.LSTM(n, n // 2, batch_first=True, bidirectional=True)
        self.inter = nn.LSTM(n, n, batch_first=True)
        self.dec = nn.Conv1d(n, 1, 1)

    def forward(self, wav, k=10):
        x = self.enc(wav)
        b, n, length = x.shape
        s = length // k
        x = x.view(b, n, s, k)
        rows = self.intra(x.permute(0, 2, 3, 1).reshape(b * s, k, n))[0]
        x = x + rows.reshape(b, s, k, n).permute(0, 3, 1, 2)
        cols = self.inter(x.permute(0, 3, 2, 1).reshape(b * k, s, n))[0]
        x = x + cols.reshape(b, k, s, n).permute(0, 3, 2, 1)
        return self.dec(x.reshape(b, n, length))


torch.manual_seed(1)
clean = torch.sin(torch.rand(12, 1, 1) * torch.arange(60))
noisy = clean + 0.3 * torch.randn_like(clean)
net = DualPath(8)
opt = torch.optim.Adam(net.parameters(), 0.01)
for mix, ref in DataLoader(TensorDataset(noisy, clean), batch_size=4):
    loss = F.l1_loss(net(mix), ref)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
