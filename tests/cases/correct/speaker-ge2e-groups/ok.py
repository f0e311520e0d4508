import torch
import torch.nn.functional as F
from torch import nn

SPEAKERS, UTTS, FRAMES, MELS = 4, 5, 16, 10


class Voice(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(MELS, 16, num_layers=2, batch_first=True)
        self.proj = nn.Linear(16, 8)

    def forward(self, mels):
        _, (h, _) = self.lstm(mels)
        return F.normalize(self.proj(h[-1]), dim=1)


torch.manual_seed(6)
voice = Voice()
opt = torch.optim.Adam(voice.parameters(), lr=0.01)
for step in range(4):
    mels = torch.randn(SPEAKERS, 1, 1, MELS) + 0.5 * torch.randn(SPEAKERS, UTTS, FRAMES, MELS)
    dvec = voice(mels.view(-1, FRAMES, MELS))
    centroids = dvec.view(SPEAKERS, UTTS, -1).mean(dim=1)
    sim = 10 * dvec @ F.normalize(centroids, dim=1).t()
    loss = F.cross_entropy(sim, torch.arange(SPEAKERS).repeat_interleave(UTTS))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, f"{loss.item():.4f}")
