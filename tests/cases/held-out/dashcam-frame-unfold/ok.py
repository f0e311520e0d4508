import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Steering(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 5, 3, 2), nn.ELU(), nn.Flatten(), nn.Linear(45, 12))
        self.temporal = nn.LSTM(12, 10)
        self.angle = nn.Linear(10, 1)

    def forward(self, clip):
        B, T, C, H, W = clip.shape
        feats = self.backbone(clip.view(B * T, C, H, W))
        feats = feats.view(B, T, -1).transpose(0, 1)
        _, (h, _) = self.temporal(feats)
        return self.angle(h[0])


torch.manual_seed(48)
clips = torch.randn(16, 6, 3, 8, 8)
drive = TensorDataset(clips, clips[:, -1, 0, 0, :1])
net = Steering()
opt = torch.optim.Adam(net.parameters(), 0.01)

for clip, angle in DataLoader(drive, batch_size=4):
    loss = F.mse_loss(net(clip), angle)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
