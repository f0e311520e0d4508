import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(16)
NODES = 6
adjacency = torch.rand(NODES, NODES).softmax(1)
speeds = torch.randn(24, 10, NODES, 2)


class Traffic(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift = nn.Linear(2, 7)
        self.gru = nn.GRU(7, 9)
        self.ahead = nn.Linear(9, 2)

    def forward(self, x):
        b, t, n, _ = x.shape
        x = torch.einsum("mn,btnf->tbmf", adjacency, self.lift(x)).relu()
        out, _ = self.gru(x.reshape(t, b * n, -1))
        return self.ahead(out[-1]).view(b, n, 2).transpose(1, 2)


net = Traffic()
opt = torch.optim.Adam(net.parameters(), 0.01)
for past, future in DataLoader(TensorDataset(speeds[:, :8], speeds[:, 8:, :, 0]), batch_size=6):
    loss = (net(past) - future).abs().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"mae {loss.item():.4f}")
