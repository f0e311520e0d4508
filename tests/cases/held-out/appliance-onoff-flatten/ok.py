import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Disaggregator(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(2, 14, nonlinearity="relu")
        self.on = nn.Linear(14, 1)

    def forward(self, mains):
        states, _ = self.rnn(mains.transpose(0, 1))
        return torch.sigmoid(self.on(states))


def homes(n, minutes):
    kettle = (torch.rand(n, minutes) < 0.3).float()
    mains = 2 * kettle.unsqueeze(2) + torch.randn(n, minutes, 2)
    return TensorDataset(mains, kettle)


torch.manual_seed(34)
net = Disaggregator()
bce = nn.BCELoss()
opt = torch.optim.Adam(net.parameters(), lr=0.02)

for mains, kettle in DataLoader(homes(32, 20), batch_size=8):
    prob = net(mains)
    loss = bce(prob.transpose(0, 1).flatten(), kettle.flatten())
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(round(loss.item(), 3))
