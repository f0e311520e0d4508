import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Reconstructor(nn.Module):
    def __init__(self, sensors):
        super().__init__()
        self.squeeze = nn.LSTM(sensors, 3, batch_first=True, bidirectional=True)
        self.expand = nn.LSTM(6, 8, batch_first=True, bidirectional=True)
        self.back = nn.Linear(16, sensors)

    def forward(self, x):
        n, steps, _ = x.shape
        _, (h, _) = self.squeeze(x)
        code = h.transpose(0, 1).reshape(n, 6)
        repeated = code.repeat(1, steps).view(n, steps, 6)
        return self.back(self.expand(repeated)[0])


torch.manual_seed(221)
telemetry = torch.sin(torch.arange(45.0)[:, None] * torch.tensor([0.2, 0.3, 0.5, 0.7]))
windows = telemetry.unfold(0, 10, 1).transpose(1, 2)
ae = Reconstructor(4)
opt = torch.optim.Adam(ae.parameters(), lr=0.02)
for x in DataLoader(windows, batch_size=9):
    error = F.mse_loss(ae(x), x, reduction="none")
    opt.zero_grad()
    error.mean().backward()
    opt.step()
    print([round(v, 3) for v in error.mean(0).mean(0).tolist()])
