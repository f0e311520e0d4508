import torch
from torch import nn


class LipNet(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.frame = nn.Sequential(nn.Conv2d(1, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
        self.temporal = nn.GRU(27, 12, batch_first=True)
        self.word = nn.Linear(12, words)

    def forward(self, clips):
        feats = torch.stack([self.frame(clips[:, :, t]) for t in range(clips.size(2))])
        motion, _ = self.temporal(feats)
        return self.word(motion.mean(dim=0))


def clips_and_words(n):
    spoken = torch.randint(0, 6, (n,))
    return torch.rand(n, 1, 9, 8, 8) + 0.1 * spoken.view(n, 1, 1, 1, 1), spoken


torch.manual_seed(42)
lips = LipNet(6)
opt = torch.optim.Adam(lips.parameters(), 0.01)
for step in range(4):
    clips, spoken = clips_and_words(5)
    loss = nn.functional.cross_entropy(lips(clips), spoken)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, round(loss.item(), 4))
