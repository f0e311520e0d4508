import torch
from torch import nn
import torch.nn.functional as F
from einops import rearrange
from torch.utils.data import DataLoader


class Traffic(nn.Module):
    def __init__(self, nodes):
        super().__init__()
        self.adj = nn.Parameter(torch.eye(nodes))
        self.gru = nn.GRU(2, 9)
        self.out = nn.Linear(9, 3)

    def forward(self, x):
        _, h = self.gru(rearrange(x, "b t n c -> t (b n) c"))
        h = rearrange(h[-1], "(b n) d -> b n d", b=x.size(0))
        return rearrange(self.out(self.adj.softmax(-1) @ h), "b n t -> b t n")


torch.manual_seed(68)
speeds = torch.randn(34, 5, 2).cumsum(0) / 4
samples = [(speeds[i:i + 8], speeds[i + 8:i + 11, :, 0]) for i in range(24)]
model = Traffic(5)
opt = torch.optim.Adam(model.parameters(), 0.01)

for past, future in DataLoader(samples, batch_size=8, shuffle=True):
    loss = F.l1_loss(model(past), future)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
