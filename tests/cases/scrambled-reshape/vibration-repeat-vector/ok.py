import torch
from torch import nn


class SeqAutoencoder(nn.Module):
    def __init__(self, channels, code):
        super().__init__()
        self.squeeze = nn.LSTM(channels, code, batch_first=True)
        self.unroll = nn.LSTM(code, 12, batch_first=True)
        self.restore = nn.Linear(12, channels)

    def forward(self, x):
        n, steps, _ = x.shape
        _, (code, _) = self.squeeze(x)
        tiled = code[-1].repeat(1, steps).reshape(n, steps, -1)
        y, _ = self.unroll(tiled)
        return self.restore(y)


torch.manual_seed(46)
bearings = torch.sin(torch.arange(14.0).view(1, 14, 1) * torch.rand(20, 1, 2))
ae = SeqAutoencoder(2, 7)
opt = torch.optim.Adam(ae.parameters(), 0.02)
for x in torch.utils.data.DataLoader(bearings, batch_size=5):
    loss = nn.functional.l1_loss(ae(x), x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"reconstruction {loss.item():.4f}")
