import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class LipReader(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten())
        self.rnn1 = nn.GRU(16, 10, batch_first=True, bidirectional=True)
        self.rnn2 = nn.GRU(20, 14)
        self.cls = nn.Linear(14, words)

    def forward(self, video):
        b, t = video.shape[:2]
        x = self.cnn(video.flatten(0, 1)).view(b, t, -1)
        x, _ = self.rnn1(x)
        x, _ = self.rnn2(x)
        return self.cls(x[:, -1])


torch.manual_seed(13)
videos = [(torch.rand(9, 1, 8, 8), i % 5) for i in range(16)]
reader = LipReader(5)
adam = torch.optim.Adam(reader.parameters(), lr=5e-3)

for video, word in DataLoader(videos, batch_size=4, shuffle=True):
    loss = F.cross_entropy(reader(video), word)
    adam.zero_grad()
    loss.backward()
    adam.step()
    print(f"loss {loss.item():.4f}")
