import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(81)
commands = TensorDataset(torch.randn(24, 10, 6), torch.randint(0, 10, (24,)))


class Spotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 14, batch_first=True)
        self.keyword = nn.Linear(14, 10)

    def forward(self, mel, partner, lam):
        h = self.lstm(mel)[0].mean(1)
        return self.keyword(lam * h + (1 - lam) * h[partner])


net = Spotter()
opt = torch.optim.Adam(net.parameters(), 0.01)
for mel, word in DataLoader(commands, batch_size=8):
    partner, lam = torch.randperm(len(mel)), torch.rand(()).item()
    soft = F.one_hot(word, 10).float()
    loss = F.cross_entropy(net(mel, partner, lam), lam * soft + (1 - lam) * soft[partner])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
