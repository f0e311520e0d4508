import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(45)
WINDOW = 4


class LocalAttention(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.inp = nn.Linear(2, dim)
        self.qkv = nn.Linear(dim, 3 * dim)
        self.lag_bias = nn.Parameter(torch.zeros(WINDOW))
        self.out = nn.Linear(dim, 2)

    def forward(self, series):
        batch, time, _ = series.shape
        x = torch.tanh(self.inp(series))
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        k, v = (F.pad(z, (0, 0, WINDOW - 1, 0)).unfold(1, WINDOW, 1) for z in (k, v))
        scores = torch.einsum("btd,btdw->btw", q, k) / q.size(-1) ** 0.5 + self.lag_bias
        before_start = torch.arange(time)[:, None] + torch.arange(WINDOW) < WINDOW - 1
        w = scores.masked_fill(before_start, -1e9).softmax(-1)
        return self.out(x + torch.einsum("btw,btdw->btd", w, v))


model = LocalAttention(10)
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(5):
    phase = 6.28 * torch.rand(6, 1) + 0.4 * torch.arange(16)
    series = torch.stack([phase.sin(), phase.cos()], -1) + 0.05 * torch.randn(6, 16, 2)
    loss = F.mse_loss(model(series[:, :-1]), series[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
