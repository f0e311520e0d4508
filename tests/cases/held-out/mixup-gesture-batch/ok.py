import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Gesture(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(6)
        self.gru = nn.GRU(6, 12)
        self.fc = nn.Linear(12, 4)

    def forward(self, imu):
        out, _ = self.gru(self.norm(imu).permute(2, 0, 1))
        return self.fc(out[-1])


def mixup(x, y, lam=0.7):
    partner = torch.randperm(len(x))
    return lam * x + (1 - lam) * x[partner], lam * y + (1 - lam) * y[partner]


torch.manual_seed(92)
moves = TensorDataset(torch.randn(28, 6, 15), torch.randint(4, (28,)))
net = Gesture()
opt = torch.optim.Adam(net.parameters(), 0.01)

for imu, move in DataLoader(moves, batch_size=7):
    x, soft = mixup(imu, F.one_hot(move, 4).float())
    loss = F.cross_entropy(net(x), soft)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
