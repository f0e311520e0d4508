import torch
import torch.nn as nn
import torch.nn.functional as F


class Stepper(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(1, 8)
        self.update = nn.Linear(8, 1)

    def forward(self, grad, state):
        state = self.cell(grad.view(-1, 1), state)
        return 0.1 * self.update(state[0]).view_as(grad), state


torch.manual_seed(55)
stepper = Stepper()
meta = torch.optim.Adam(stepper.parameters(), 0.02)
goal, theta, state = torch.randn(3, 4), torch.zeros(3, 4), None

for unroll in range(4):
    loss = 0
    for _ in range(5):
        delta, state = stepper(2 * (theta - goal).detach(), state)
        theta = theta + delta
        loss = loss + F.mse_loss(theta, goal)
    meta.zero_grad()
    loss.backward()
    meta.step()
    theta, state = theta.detach(), tuple(s.detach() for s in state)
    print(round(loss.item(), 3))
