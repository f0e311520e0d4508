import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class GapFiller(nn.Module):
    def __init__(self, channels, hidden):
        super().__init__()
        self.ahead = nn.GRU(2 * channels, hidden, batch_first=True)
        self.behind = nn.GRU(2 * channels, hidden, batch_first=True)
        self.fill = nn.Linear(2 * hidden, channels)

    def forward(self, series, seen):
        x = torch.cat([series * seen, seen], dim=-1)
        fwd, _ = self.ahead(x)
        bwd, _ = self.behind(torch.flip(x, [0]))
        bwd = torch.flip(bwd, [0])
        return self.fill(torch.cat([fwd, bwd], dim=-1))


torch.manual_seed(8)
phase = torch.rand(36, 1, 3) * 6.28
air = torch.sin(torch.linspace(0, 5, 24)[None, :, None] + phase)
observed = (torch.rand_like(air) > 0.25).float()
filler = GapFiller(3, 16)
opt = torch.optim.Adam(filler.parameters(), lr=1e-2)

for series, seen in DataLoader(TensorDataset(air, observed), batch_size=9):
    gaps = 1 - seen
    err = ((filler(series, seen) - series).abs() * gaps).sum() / gaps.sum()
    opt.zero_grad()
    err.backward()
    opt.step()
    print(f"gap mae {err.item():.4f}")
