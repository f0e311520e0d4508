import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset


class Clips(Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, i):
        g = torch.Generator().manual_seed(i)
        return torch.randn(7, 3, 8, 8, generator=g) + 0.3 * (i % 3), i % 3


class PhaseNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 10, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.temporal = nn.LSTM(10, 14)
        self.phase = nn.Linear(14, 3)

    def forward(self, clip):
        b, t, c, h, w = clip.shape
        feats = self.backbone(clip.view(b * t, c, h, w))
        feats = feats.view(t, b, -1)
        seq, _ = self.temporal(feats)
        return self.phase(seq[-1])


torch.manual_seed(104)
net = PhaseNet()
opt = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
for clip, phase in DataLoader(Clips(), batch_size=4, shuffle=True):
    opt.zero_grad()
    loss = nn.functional.cross_entropy(net(clip), phase)
    loss.backward()
    opt.step()
    print(f"loss: {loss.item():.4f}")
