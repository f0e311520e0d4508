import math
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(23)
brackets = torch.randint(0, 2, (24, 13))
depth_ok = ((1 - 2 * brackets).cumsum(1).min(1).values >= -1).long()


class Positions(nn.Module):
    def __init__(self, d, max_len=64):
        super().__init__()
        angle = torch.arange(max_len)[:, None] * torch.exp(-math.log(1000.0) * torch.arange(0, d, 2) / d)
        self.register_buffer("table", torch.stack([angle.sin(), angle.cos()], -1).flatten(1))

    def forward(self, x):
        return x + self.table[:x.size(0)].unsqueeze(1)


class Checker(nn.Module):
    def __init__(self, d=16):
        super().__init__()
        self.emb, self.pos = nn.Embedding(2, d), Positions(d)
        self.enc = nn.TransformerEncoder(nn.TransformerEncoderLayer(d, 4, 32, 0.1, batch_first=True), 1)
        self.fc = nn.Linear(d, 2)

    def forward(self, s):
        return self.fc(self.enc(self.pos(self.emb(s))).mean(1))


model = Checker()
opt = torch.optim.Adam(model.parameters(), lr=3e-3)
for s, y in DataLoader(TensorDataset(brackets, depth_ok), batch_size=6):
    loss = nn.functional.cross_entropy(model(s), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
