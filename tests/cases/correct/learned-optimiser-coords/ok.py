import torch
import torch.nn as nn


class MetaStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(1, 8)
        self.delta = nn.Linear(8, 1)

    def forward(self, grad, state):
        state = self.cell(grad.reshape(-1, 1), state)
        return 0.1 * self.delta(state[0]).view_as(grad), state


torch.manual_seed(14)
meta = MetaStep()
outer = torch.optim.Adam(meta.parameters(), lr=0.02)
for task in range(4):
    A, B = torch.randn(7, 5), torch.randn(7, 3)
    W = torch.zeros(5, 3, requires_grad=True)
    state, regret = None, 0.0
    for _ in range(6):
        inner = (A @ W - B).pow(2).mean()
        grad, = torch.autograd.grad(inner, W, retain_graph=True)
        step, state = meta(grad, state)
        W = W + step
        regret = regret + inner
    outer.zero_grad()
    regret.backward()
    outer.step()
    print(task, f"{regret.item():.4f}")
