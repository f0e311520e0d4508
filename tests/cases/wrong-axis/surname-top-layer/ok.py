import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(50)
names = torch.randint(0, 26, (16, 7))
origin = names[:, -1] % 5


class Origin(nn.Module):
    def __init__(self, depth=4):
        super().__init__()
        self.letters = nn.Embedding(26, 6)
        self.stack = nn.GRU(6, 12, num_layers=depth, batch_first=True)
        self.country = nn.Linear(12, 5)

    def forward(self, name):
        _, h_n = self.stack(self.letters(name))
        top = h_n[-1, :, :]
        return self.country(top)


net = Origin()
opt = torch.optim.Adam(net.parameters(), 0.01)
for name, y in DataLoader(TensorDataset(names, origin), batch_size=4, shuffle=True):
    loss = F.cross_entropy(net(name), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
