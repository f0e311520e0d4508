import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Pointer(nn.Module):
    def __init__(self, d=14):
        super().__init__()
        self.enc = nn.LSTM(2, d, batch_first=True)
        self.dec = nn.LSTM(2, d, batch_first=True)

    def forward(self, cities, order):
        memory, state = self.enc(cities)
        visited = cities.gather(1, order[..., None].expand(-1, -1, 2))
        queries, _ = self.dec(F.pad(visited[:, :-1], (0, 0, 1, 0)), state)
        return torch.einsum("bcd,bsd->bcs", memory, queries)


torch.manual_seed(211)
maps = torch.rand(30, 7, 2) - 0.5
tours = torch.atan2(maps[..., 1], maps[..., 0]).argsort(dim=1)
net = Pointer()
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for cities, order in DataLoader(TensorDataset(maps, tours), batch_size=6):
    city_by_step = net(cities, order)
    loss = F.cross_entropy(city_by_step, order)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}", (city_by_step.argmax(1) == order).sum().item())
