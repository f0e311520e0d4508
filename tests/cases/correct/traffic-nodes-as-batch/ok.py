import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

NODES, PAST, AHEAD = 6, 6, 3


class GraphGRU(nn.Module):
    def __init__(self, adjacency):
        super().__init__()
        self.register_buffer("adj", adjacency.softmax(dim=1))
        self.gru = nn.GRU(2, 10)
        self.ahead = nn.Linear(10, AHEAD)

    def forward(self, speed):
        x = torch.stack([speed, torch.einsum("ij,btj->bti", self.adj, speed)], dim=-1)
        x = x.transpose(0, 1).reshape(PAST, -1, 2)
        y, _ = self.gru(x)
        return self.ahead(y[-1]).view(-1, NODES, AHEAD).permute(0, 2, 1)


torch.manual_seed(132)
readings = (0.1 * torch.randn(32, NODES)).cumsum(0)
spans = torch.stack([readings[i:i + PAST + AHEAD] for i in range(24)])
model = GraphGRU(torch.randn(NODES, NODES))
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for x, y in DataLoader(TensorDataset(spans[:, :PAST], spans[:, PAST:]), batch_size=6, shuffle=True):
    loss = nn.functional.l1_loss(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"mae {loss.item():.4f}")
