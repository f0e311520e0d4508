import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

LEADS, SAMPLES = 3, 28


def recording(rhythm):
    t = torch.arange(SAMPLES)
    leads = [torch.sin(t * (0.3 + 0.4 * rhythm) + k) for k in range(LEADS)]
    return torch.stack(leads) + 0.1 * torch.randn(LEADS, SAMPLES), rhythm


class Rhythm(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(LEADS, 15, batch_first=True)
        self.fc = nn.Linear(15, 2)

    def forward(self, ecg):
        steps = ecg.transpose(1, 2)
        out, _ = self.gru(steps)
        return self.fc(out[:, -1])


torch.manual_seed(37)
clf = Rhythm()
opt = torch.optim.Adam(clf.parameters(), 0.01)

for ecg, rhythm in DataLoader([recording(i % 2) for i in range(24)], batch_size=6, shuffle=True):
    loss = F.cross_entropy(clf(ecg), rhythm)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
