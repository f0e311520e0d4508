import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

N = 8


class AutoEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.enc = nn.LSTM(N, N)
        self.dec = nn.LSTM(N, N, batch_first=True)
        self.out = nn.Linear(N, N)

    def forward(self, x):
        _, state = self.enc(x.permute(1, 0, 2))
        code = state[0].view(-1, 1, N).repeat(1, x.size(1), 1)
        return self.out(self.dec(code, state)[0]).flip(1)


torch.manual_seed(73)
ae = AutoEncoder()
opt = torch.optim.Adam(ae.parameters(), 0.01)

for window in DataLoader(torch.randn(32, N, N).cumsum(1), batch_size=N):
    loss = F.mse_loss(ae(window), window)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
