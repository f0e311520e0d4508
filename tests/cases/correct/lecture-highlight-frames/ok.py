import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

torch.manual_seed(213)
backbone = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()).eval()
scorer = nn.LSTM(16, 8, bidirectional=True)
importance = nn.Linear(16, 1)
opt = torch.optim.Adam([*scorer.parameters(), *importance.parameters()], lr=0.01)


def frame_features(video):
    with torch.no_grad():
        return torch.cat([backbone(frames) for frames in DataLoader(video, batch_size=8)])


for n_frames in (19, 26, 22, 30):
    video = torch.randn(n_frames, 1, 8, 8).cumsum(0) / 3
    motion = F.pad(video.diff(dim=0).abs().mean((1, 2, 3)), (1, 0))
    out, _ = scorer(frame_features(video).unsqueeze(1))
    score = importance(out).sigmoid().view(-1)
    loss = F.mse_loss(score, motion)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(n_frames, f"{loss.item():.4f}", score.argmax(dim=0).item())
