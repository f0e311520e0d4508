import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Readout(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.d = d
        self.atom = nn.Linear(5, d)
        self.lstm = nn.LSTM(2 * d, d)
        self.gap = nn.Linear(2 * d, 1)

    def forward(self, atoms, owner, n_graphs):
        x = self.atom(atoms).tanh()
        member = F.one_hot(owner, n_graphs).bool()
        q_star, state = x.new_zeros(n_graphs, 2 * self.d), None
        for _ in range(3):
            q, state = self.lstm(q_star.unsqueeze(0), state)
            q = q.view(n_graphs, self.d)
            a = (x @ q.T).masked_fill(~member, -1e9).softmax(dim=0)
            q_star = torch.cat([q, a.T @ x], dim=1)
        return self.gap(q_star).squeeze(1)


def merge(graphs):
    owner = torch.cat([torch.full((len(g),), i) for i, g in enumerate(graphs)])
    return torch.cat(graphs), owner, torch.stack([g[:, 0].max() for g in graphs])


torch.manual_seed(203)
crystals = [torch.randn(3 + i % 6, 5) for i in range(24)]
model = Readout(8)
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for atoms, owner, gap in DataLoader(crystals, batch_size=6, collate_fn=merge):
    loss = F.l1_loss(model(atoms, owner, len(gap)), gap)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
