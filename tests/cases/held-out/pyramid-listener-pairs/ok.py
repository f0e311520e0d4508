import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.stack = nn.ModuleList(nn.LSTM(n, 6, bidirectional=True, batch_first=True) for n in (10, 24))
        self.language = nn.Linear(12, 3)

    def forward(self, x):
        for lstm in self.stack:
            b, t, d = x.shape
            x, _ = lstm(x[:, :t - t % 2].reshape(b, t // 2, 2 * d))
        return self.language(x.mean(1))


torch.manual_seed(17)
spoken = torch.randint(3, (20,))
mfcc = torch.randn(20, 23, 5) + spoken[:, None, None]
listener = Listener()
opt = torch.optim.Adam(listener.parameters(), 0.01)

for x, y in DataLoader(TensorDataset(mfcc, spoken), batch_size=6):
    loss = F.cross_entropy(listener(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
