import torch
from torch import nn
import torch.nn.functional as F


class Set2Set(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.d = d
        self.lstm = nn.LSTM(2 * d, d)
        self.out = nn.Linear(2 * d, 1)

    def forward(self, atoms, graph, n):
        q_star, state = atoms.new_zeros(n, 2 * self.d), None
        member = F.one_hot(graph, n).bool()
        for _ in range(3):
            q, state = self.lstm(q_star.unsqueeze(0), state)
            q = q.view(n, self.d)
            a = (atoms @ q.t()).masked_fill(~member, -1e9).softmax(dim=0)
            q_star = torch.cat([q, a.t() @ atoms], dim=-1)
        return self.out(q_star).view(-1)


torch.manual_seed(0)
readout = Set2Set(6)
opt = torch.optim.Adam(readout.parameters(), 0.01)

for _ in range(4):
    sizes = torch.randint(3, 8, (5,))
    graph = torch.repeat_interleave(sizes)
    loss = F.mse_loss(readout(torch.randn(len(graph), 6), graph, 5), sizes / 5)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
