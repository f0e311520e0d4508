import torch
import torch.nn as nn
import torch.nn.functional as F


class ReNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.across = nn.GRU(3, 4, bidirectional=True, batch_first=True)
        self.down = nn.GRU(8, 4, bidirectional=True, batch_first=True)
        self.label = nn.Conv2d(8, 2, 1)

    def forward(self, img):
        b, c, h, w = img.shape
        x, _ = self.across(img.permute(0, 2, 3, 1).reshape(b * h, w, c))
        x = x.reshape(b, h, w, 8).transpose(1, 2).reshape(b * w, h, 8)
        x, _ = self.down(x)
        return self.label(x.reshape(b, w, h, 8).permute(0, 3, 2, 1))


torch.manual_seed(71)
net = ReNet()
opt = torch.optim.Adam(net.parameters(), 0.02)
for img in torch.utils.data.DataLoader(torch.rand(12, 3, 6, 6), batch_size=4):
    loss = F.cross_entropy(net(img), (img[:, 0] > 0.5).long())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
