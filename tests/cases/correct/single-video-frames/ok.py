import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

torch.manual_seed(1)
videos = [(torch.rand(n, 1, 8, 8), torch.arange(n) * 3 // n) for n in (9, 12, 7, 10)]


class PhaseNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.Flatten())
        self.lstm = nn.LSTM(36, 14)
        self.phase = nn.Linear(14, 3)

    def forward(self, frames):
        timeline, _ = self.lstm(self.cnn(frames))
        return self.phase(timeline)


net = PhaseNet()
opt = torch.optim.Adam(net.parameters(), 0.01)
for frames, phases in DataLoader(videos, batch_size=1, shuffle=True):
    loss = F.cross_entropy(net(frames.squeeze(0)), phases.squeeze(0))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(frames.shape[1], f"{loss.item():.4f}")
