import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

ELECTRODES, SAMPLES = 5, 32


class Imagery(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(ELECTRODES)
        self.lstm = nn.LSTM(ELECTRODES, 14, batch_first=True)
        self.hand = nn.Linear(14, 2)

    def forward(self, trial):
        x = self.norm(trial)
        _, (h, _) = self.lstm(x)
        return self.hand(h[-1])


torch.manual_seed(117)
trials = torch.randn(28, ELECTRODES, SAMPLES)
hands = (trials[:, 0, -4:].sum(1) > 0).long()
net = Imagery()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for trial, hand in DataLoader(TensorDataset(trials, hands), batch_size=7):
    loss = nn.functional.cross_entropy(net(trial), hand)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
