import torch
import torch.nn as nn
from einops import rearrange, reduce
from torch.utils.data import DataLoader, TensorDataset


class GestureNet(nn.Module):
    def __init__(self, n_gestures):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 7, 3), nn.BatchNorm2d(7), nn.ReLU())
        self.gru = nn.GRU(7, 12)
        self.fc = nn.Linear(12, n_gestures)

    def forward(self, video):
        maps = self.cnn(rearrange(video, "b c t h w -> (t b) c h w"))
        feats = reduce(maps, "n c h w -> n c", "mean")
        y, _ = self.gru(feats.view(video.size(2), video.size(0), -1))
        return self.fc(y[-1])


torch.manual_seed(29)
videos = torch.randn(24, 1, 6, 8, 8)
gestures = torch.randint(3, (24,))
net = GestureNet(3)
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for video, gesture in DataLoader(TensorDataset(videos, gestures), batch_size=6):
    loss = nn.functional.cross_entropy(net(video), gesture)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
