import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class BeatNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv1d(2, 6, kernel_size=7, stride=2)
        self.conv2 = nn.Conv1d(6, 9, kernel_size=5, stride=2)
        self.lstm = nn.LSTM(9, 13, batch_first=True)
        self.fc = nn.Linear(13, 3)

    def forward(self, ecg):
        x = F.relu(self.conv2(F.relu(self.conv1(ecg))))
        x = x.transpose(1, 2)
        _, (hn, cn) = self.lstm(x)
        return self.fc(hn.squeeze(0))


torch.manual_seed(107)
rhythm = torch.randint(0, 3, (32,))
leads = torch.sin(torch.arange(90) * (0.2 + 0.1 * rhythm.view(-1, 1, 1))) + 0.1 * torch.randn(32, 2, 90)
train_loader = DataLoader(TensorDataset(leads, rhythm), batch_size=8, shuffle=True)
net = BeatNet()
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
for i, (ecg, label) in enumerate(train_loader, 1):
    optimizer.zero_grad()
    loss = F.cross_entropy(net(ecg), label)
    loss.backward()
    optimizer.step()
    print("[%d] %.4f" % (i, loss.item()))
