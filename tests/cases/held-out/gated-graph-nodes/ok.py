import torch
import torch.nn as nn
import torch.nn.functional as F


class GatedGraph(nn.Module):
    def __init__(self, dim=10, rounds=3):
        super().__init__()
        self.rounds = rounds
        self.atom = nn.Embedding(6, dim)
        self.message = nn.Linear(dim, dim)
        self.update = nn.GRUCell(dim, dim)
        self.gate = nn.Linear(dim, 1)
        self.energy = nn.Linear(dim, 1)

    def forward(self, atoms, src, dst):
        h = self.atom(atoms)
        for _ in range(self.rounds):
            h = self.update(torch.zeros_like(h).index_add(0, dst, self.message(h)[src]), h)
        return self.energy((self.gate(h).softmax(0) * h).sum(0))


torch.manual_seed(9)
gnn = GatedGraph()
opt = torch.optim.Adam(gnn.parameters(), 0.01)

for n in (7, 10, 5, 8):
    atoms, ring = torch.randint(6, (n,)), torch.arange(n)
    loss = F.mse_loss(gnn(atoms, ring, ring.roll(1)), atoms.float().mean().view(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
