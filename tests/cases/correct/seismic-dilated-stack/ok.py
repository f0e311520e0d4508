import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Dilated(nn.Module):
    def __init__(self, rates=(1, 2, 4), d=8):
        super().__init__()
        self.rates = rates
        self.stem = nn.Linear(3, d)
        self.cells = nn.ModuleList(nn.GRU(d, d) for _ in rates)
        self.pick = nn.Linear(d, 1)

    def forward(self, trace):
        x = self.stem(trace.permute(2, 0, 1))
        steps, stations, d = x.shape
        for rate, gru in zip(self.rates, self.cells):
            y, _ = gru(x.reshape(steps // rate, rate * stations, d))
            x = x + y.reshape(steps, stations, d)
        return self.pick(x).squeeze(-1).t()


torch.manual_seed(219)
shaking = (torch.arange(24) >= torch.randint(5, 20, (20, 1))).float()
traces = torch.randn(20, 3, 24) * (0.2 + shaking[:, None])
picker = Dilated()
opt = torch.optim.Adam(picker.parameters(), lr=0.01)
for trace, label in DataLoader(TensorDataset(traces, shaking), batch_size=5):
    loss = F.binary_cross_entropy_with_logits(picker(trace), label)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
