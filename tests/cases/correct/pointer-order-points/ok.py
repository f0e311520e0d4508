import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class Pointer(nn.Module):
    def __init__(self, dim=16):
        super().__init__()
        self.lift = nn.Linear(2, dim)
        self.encoder = nn.LSTM(dim, dim, batch_first=True)
        self.decoder = nn.LSTM(dim, dim, batch_first=True)
        self.go = nn.Parameter(torch.zeros(1, 1, dim))

    def forward(self, points, tour):
        e = self.lift(points)
        keys, state = self.encoder(e)
        visited = e.gather(1, tour[:, :-1, None].expand(-1, -1, e.size(2)))
        queries, _ = self.decoder(torch.cat([self.go.expand(len(e), -1, -1), visited], 1), state)
        return keys @ queries.transpose(1, 2)


torch.manual_seed(125)
cities = torch.rand(32, 6, 2)
tours = cities[..., 0].argsort(dim=1)
net = Pointer()
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for points, tour in DataLoader(TensorDataset(cities, tours), batch_size=8):
    scores = net(points, tour)
    loss = nn.functional.cross_entropy(scores, tour)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f} acc {(scores.argmax(1) == tour).float().mean():.2f}")
