import torch
import torch.nn as nn
from einops import rearrange
from torch.utils.data import DataLoader, TensorDataset


class PhaseNet(nn.Module):
    def __init__(self, phases):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.temporal = nn.LSTM(8, 12)
        self.head = nn.Linear(12, phases)

    def forward(self, clips):
        b, t = clips.shape[:2]
        feats = self.backbone(rearrange(clips, "b t c h w -> (b t) c h w"))
        feats = rearrange(feats, "(t b) d -> t b d", b=b, t=t)
        _, (h, _) = self.temporal(feats)
        return self.head(h[-1])


torch.manual_seed(17)
phase = torch.randint(5, (16,))
videos = torch.randn(16, 7, 3, 12, 12) + phase.view(-1, 1, 1, 1, 1) * 0.3
net = PhaseNet(5)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.AdamW(net.parameters(), lr=1e-2)
for clips, y in DataLoader(TensorDataset(videos, phase), batch_size=4):
    optimizer.zero_grad()
    loss = criterion(net(clips), y)
    loss.backward()
    optimizer.step()
    print(f"{loss.item():.4f}")
