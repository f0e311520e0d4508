import torch
from torch import nn


class MetaOptimizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(1, 8)
        self.delta = nn.Linear(8, 1)

    def forward(self, grad, state):
        h, c = self.cell(grad.reshape(-1, 1), state)
        return 0.1 * self.delta(h).view_as(grad), (h, c)


torch.manual_seed(70)
meta = MetaOptimizer()
outer = torch.optim.Adam(meta.parameters(), 0.02)
for task in range(3):
    x, truth = torch.randn(10, 4), torch.randn(4, 3)
    w, state, total = torch.zeros(4, 3, requires_grad=True), None, 0
    for _ in range(5):
        inner = (x @ w - x @ truth).pow(2).mean()
        (g,) = torch.autograd.grad(inner, w, retain_graph=True)
        update, state = meta(g, state)
        w, total = w + update, total + inner
    outer.zero_grad()
    total.backward()
    outer.step()
    print(task, f"{total.item():.4f}")
