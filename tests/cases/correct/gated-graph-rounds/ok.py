import torch
import torch.nn as nn
import torch.nn.functional as F


class GatedGraph(nn.Module):
    def __init__(self, dim=10, rounds=3):
        super().__init__()
        self.rounds = rounds
        self.atom = nn.Embedding(5, dim)
        self.message = nn.Linear(dim, dim)
        self.update = nn.GRUCell(dim, dim)
        self.gate = nn.Linear(dim, 1)
        self.read = nn.Linear(dim, 1)

    def forward(self, atoms, src, dst):
        h = self.atom(atoms)
        for _ in range(self.rounds):
            inbox = torch.zeros_like(h).index_add(0, dst, self.message(h)[src])
            h = self.update(inbox, h)
        return self.read((self.gate(h).softmax(dim=0) * h).sum(0))


torch.manual_seed(4)
gnn = GatedGraph()
opt = torch.optim.Adam(gnn.parameters(), 0.01)
for size in (7, 11, 6, 9):
    atoms = torch.randint(0, 5, (size,))
    src, dst = torch.randint(0, size, (2, 2 * size))
    loss = F.mse_loss(gnn(atoms, src, dst), atoms.float().mean().view(1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(size, f"{loss.item():.4f}")
