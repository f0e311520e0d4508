import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class Sweep(nn.Module):
    def __init__(self, channels, hidden, classes):
        super().__init__()
        self.across = nn.GRU(channels, hidden, bidirectional=True, batch_first=True)
        self.down = nn.GRU(2 * hidden, hidden, bidirectional=True)
        self.label = nn.Conv2d(2 * hidden, classes, 1)

    def forward(self, img):
        n, c, h, w = img.shape
        rows, _ = self.across(img.permute(0, 2, 3, 1).reshape(n * h, w, c))
        cols, _ = self.down(rows.reshape(n, h, w, -1).transpose(0, 1).reshape(h, n * w, -1))
        return self.label(cols.view(h, n, w, -1).permute(1, 3, 0, 2))


torch.manual_seed(119)
tiles = torch.randn(16, 3, 6, 6)
cover = tiles.argmax(1)
net = Sweep(3, 5, 3)
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for img, mask in DataLoader(TensorDataset(tiles, cover), batch_size=4):
    loss = nn.functional.cross_entropy(net(img), mask)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
