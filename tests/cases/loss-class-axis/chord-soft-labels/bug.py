import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

N_CHORDS = 7


def smooth(labels, eps=0.1):
    return F.one_hot(labels, N_CHORDS).float() * (1 - eps) + eps / N_CHORDS


class ChordNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(12, 20, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(40, N_CHORDS))

    def forward(self, chroma):
        return self.head(self.rnn(chroma)[0])


torch.manual_seed(12)
chords = torch.randint(N_CHORDS, (24, 4)).repeat_interleave(4, dim=1)
chroma = torch.rand(N_CHORDS, 12)[chords] + 0.1 * torch.randn(24, 16, 12)
net = ChordNet()
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for x, y in DataLoader(TensorDataset(chroma, chords), batch_size=6, shuffle=True):
    logits = net(x)
    loss = F.cross_entropy(logits, smooth(y))
    opt.zero_grad()
    loss.backward()
    opt.step()
    acc = (logits.argmax(-1) == y).float().mean()
    print(f"loss {loss.item():.3f} frame acc {acc:.2f}")
