import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class GraphGRU(nn.Module):
    def __init__(self, adj):
        super().__init__()
        self.register_buffer("adj", adj / adj.sum(1, keepdim=True))
        self.theta = nn.Linear(2, 8)
        self.gru = nn.GRU(8, 11, batch_first=True)
        self.speed = nn.Linear(11, 1)

    def forward(self, x):
        B, T, N, _ = x.shape
        x = torch.einsum("mn,btnf->btmf", self.adj, self.theta(x)).relu()
        per_node = x.transpose(1, 2).reshape(B * N, T, -1)
        out, _ = self.gru(per_node)
        return self.speed(out[:, -1]).view(B, N)


torch.manual_seed(108)
ring = torch.eye(7) + torch.eye(7).roll(1, 0) + torch.eye(7).roll(-1, 0)
traffic = torch.randn(36, 7, 2).cumsum(0) * 0.2
samples = [(traffic[t - 12:t], traffic[t, :, 0]) for t in range(12, 36)]
model = GraphGRU(ring)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for hour, then in DataLoader(samples, batch_size=6, shuffle=True):
    loss = F.l1_loss(model(hour), then)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"MAE {loss.item():.4f}")
