import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Sweep(nn.Module):
    def __init__(self):
        super().__init__()
        self.across = nn.GRU(3, 4, bidirectional=True, batch_first=True)
        self.down = nn.GRU(8, 4, bidirectional=True)
        self.mask = nn.Conv2d(8, 2, 1)

    def forward(self, img):
        b, c, h, w = img.shape
        x, _ = self.across(img.permute(0, 2, 3, 1).reshape(b * h, w, c))
        x, _ = self.down(x.reshape(b, h, w, 8).transpose(0, 1).reshape(h, b * w, 8))
        return self.mask(x.view(h, b, w, 8).permute(1, 3, 0, 2))


torch.manual_seed(68)
tiles = torch.rand(12, 3, 6, 6)
net = Sweep()
opt = torch.optim.Adam(net.parameters(), 0.02)

for img, water in DataLoader(TensorDataset(tiles, (tiles[:, 2] > 0.5).long()), batch_size=4):
    loss = F.cross_entropy(net(img), water)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
