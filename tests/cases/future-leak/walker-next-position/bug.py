import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Tracks(Dataset):
    def __init__(self, n, steps=15):
        self.xy = (0.2 * torch.randn(n, steps, 2)).cumsum(1)

    def __len__(self):
        return self.xy.size(0)

    def __getitem__(self, i):
        return self.xy[i, :-1], self.xy[i, 1:]


class NextPosition(nn.Module):
    def __init__(self, hidden=14, both_ways=True):
        super().__init__()
        self.rnn = nn.GRU(2, hidden, batch_first=True, bidirectional=both_ways)
        self.xy = nn.Linear(hidden * (2 if both_ways else 1), 2)

    def forward(self, path):
        y, _ = self.rnn(path)
        return self.xy(y)


torch.manual_seed(115)
predictor = NextPosition()
opt = torch.optim.Adam(predictor.parameters(), lr=0.02)
for path, following in DataLoader(Tracks(40), batch_size=8, shuffle=True):
    loss = nn.functional.mse_loss(predictor(path), following)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"next-step mse {loss.item():.4f}")
