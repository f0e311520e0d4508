import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

WINDOW = 16


class Fault(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WINDOW, 12, batch_first=True)
        self.classify = nn.Sequential(nn.ReLU(), nn.Linear(12, 3))

    def forward(self, x):
        out, _ = self.lstm(x.unsqueeze(1))
        return self.classify(out[:, -1])


torch.manual_seed(55)
fault = torch.randint(3, (40,))
vibration = torch.sin(torch.arange(WINDOW) * (1 + fault[:, None])) + 0.2 * torch.randn(40, WINDOW)
bench = DataLoader(TensorDataset(vibration, fault), batch_size=10, shuffle=True)
net = Fault()
opt = torch.optim.Adam(net.parameters(), 0.02)

for x, y in bench:
    loss = F.cross_entropy(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
