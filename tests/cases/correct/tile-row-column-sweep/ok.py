import torch
import torch.nn.functional as F
from einops import rearrange
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Sweep(nn.Module):
    def __init__(self):
        super().__init__()
        self.across = nn.GRU(3, 4, bidirectional=True)
        self.down = nn.GRU(8, 5, bidirectional=True)
        self.paint = nn.Conv2d(10, 2, 1)

    def forward(self, img):
        b = len(img)
        x, _ = self.across(rearrange(img, "b c h w -> w (b h) c"))
        x, _ = self.down(rearrange(x, "w (b h) c -> h (b w) c", b=b))
        return self.paint(rearrange(x, "h (b w) c -> b c h w", b=b))


torch.manual_seed(201)
tiles = torch.randn(16, 3, 6, 9)
cracks = (tiles.mean(1).cumsum(2) > 0).long()
net = Sweep()
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for img, mask in DataLoader(TensorDataset(tiles, cracks), batch_size=4):
    loss = F.cross_entropy(net(img), mask)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"pixel loss {loss.item():.4f}")
