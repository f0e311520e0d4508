import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Cough(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(1, 9, 8, stride=4)
        self.gru = nn.GRU(9, 12, batch_first=True)
        self.fc = nn.Linear(12, 2)

    def forward(self, wave):
        z = F.relu(self.conv(wave[:, None]))
        _, h = self.gru(z.transpose(1, 2))
        return self.fc(h[-1])


torch.manual_seed(72)
waves = torch.randn(20, 64)
sounds = TensorDataset(waves, (waves.std(1) > 1).long())
net = Cough()
opt = torch.optim.Adam(net.parameters())

for wave, label in DataLoader(sounds, batch_size=5):
    loss = F.cross_entropy(net(wave), label)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
