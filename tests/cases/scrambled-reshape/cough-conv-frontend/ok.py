import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class CoughNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(13, 10, 5, stride=2), nn.BatchNorm1d(10), nn.ReLU())
        self.rnn = nn.LSTM(10, 16, batch_first=True)
        self.fc = nn.Linear(16, 1)

    def forward(self, mfcc):
        maps = self.front(mfcc)
        n, channels, frames = maps.size()
        seq = maps.permute(0, 2, 1)
        _, (h, _) = self.rnn(seq)
        return self.fc(h[-1])


def main():
    torch.manual_seed(6)
    clips = torch.randn(24, 13, 40)
    sick = (clips[:, 0, 20:].mean(1, keepdim=True) > 0).float()
    net, bce = CoughNet(), nn.BCEWithLogitsLoss()
    opt = torch.optim.Adam(net.parameters(), lr=0.01)
    for x, y in DataLoader(TensorDataset(clips, sick), batch_size=6):
        opt.zero_grad()
        loss = bce(net(x), y)
        loss.backward()
        opt.step()
        print(f"bce {loss.item():.4f}")


if __name__ == "__main__":
    main()
