import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class AttentivePool(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weigh = nn.Sequential(
            nn.Linear(width, 6),
            nn.Tanh(),
            nn.Linear(6, 1),
            nn.Softmax(dim=0),
        )

    def forward(self, frames):
        return (self.weigh(frames) * frames).sum(dim=1)


class Emotion(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(8, 10, batch_first=True, bidirectional=True)
        self.pool = AttentivePool(20)
        self.mood = nn.Linear(20, 4)

    def forward(self, prosody):
        return self.mood(self.pool(self.gru(prosody)[0]))


torch.manual_seed(48)
speech = torch.randn(24, 15, 8)
net = Emotion()
opt = torch.optim.Adam(net.parameters(), 0.01)
for x, y in DataLoader(TensorDataset(speech, speech.mean(1)[:, :4].argmax(1)), batch_size=6):
    loss = nn.functional.cross_entropy(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
