import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BATCH_SIZE, UNITS = 8, 11


class Humidity(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(3, UNITS, nonlinearity="relu", batch_first=True)
        self.out = nn.Linear(UNITS, 1)

    def forward(self, x):
        h0 = x.new_zeros(1, BATCH_SIZE, UNITS)
        seq, _ = self.rnn(x, h0)
        return self.out(seq[:, -1, :])


torch.manual_seed(16)
readings = torch.randn(29, 14, 3)
humidity = readings[:, -3:, 1].mean(1, keepdim=True)
net = Humidity()
opt = torch.optim.SGD(net.parameters(), lr=0.05)
for x, y in DataLoader(TensorDataset(readings, humidity), batch_size=BATCH_SIZE):
    loss = F.l1_loss(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(len(x), round(loss.item(), 4))
