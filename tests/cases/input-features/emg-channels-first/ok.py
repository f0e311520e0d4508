import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Grip(nn.Module):
    def __init__(self, electrodes):
        super().__init__()
        self.norm = nn.BatchNorm1d(electrodes)
        self.gru = nn.GRU(electrodes, 12, batch_first=True)
        self.kind = nn.Linear(12, 3)

    def forward(self, emg):
        _, h = self.gru(self.norm(emg).transpose(1, 2))
        return self.kind(h[0])


torch.manual_seed(60)
trials = TensorDataset(torch.randn(18, 8, 25), torch.arange(18) % 3)
net = Grip(8)
opt = torch.optim.Adam(net.parameters(), 0.01)
for emg, grip in DataLoader(trials, batch_size=6):
    loss = F.cross_entropy(net(emg), grip)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
