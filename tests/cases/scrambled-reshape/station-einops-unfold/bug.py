import torch
from torch import nn
from einops import rearrange
from torch.utils.data import DataLoader, TensorDataset


class AirQuality(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 11, batch_first=True)
        self.pm25 = nn.Linear(11, 2)

    def forward(self, x):
        b = x.shape[0]
        out, _ = self.gru(rearrange(x, "b t n f -> (b n) t f"))
        y = self.pm25(out[:, -1])
        return rearrange(y, "(n b) h -> b h n", b=b)


torch.manual_seed(45)
record = torch.randn(24, 11, 4, 3).cumsum(1)
data = TensorDataset(record[:, :9], record[:, 9:, :, 0])
net = AirQuality()
opt = torch.optim.Adam(net.parameters(), 0.02)
for history, future in DataLoader(data, batch_size=6):
    loss = nn.functional.mse_loss(net(history), future)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
