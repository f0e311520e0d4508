import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CFG = dict(forcings=4, attributes=7, hidden=16, depth=3, days=30, batch=3)


class Runoff(nn.Module):
    def __init__(self, forcings, attributes, hidden, depth, **_):
        super().__init__()
        self.depth, self.hidden = depth, hidden
        self.prime = nn.Linear(attributes, depth * hidden)
        self.gru = nn.GRU(forcings, hidden, depth, batch_first=True)
        self.flow = nn.Linear(hidden, 1)

    def forward(self, weather, static):
        h0 = torch.tanh(self.prime(static)).view(-1, self.depth, self.hidden)
        y, _ = self.gru(weather, h0)
        return self.flow(y).squeeze(2)


torch.manual_seed(11)
weather = torch.rand(14, CFG["days"], CFG["forcings"])
static = torch.randn(14, CFG["attributes"])
discharge = weather[:, :, 0].cumsum(1) / 15 + static[:, :1]
basins = DataLoader(TensorDataset(weather, static, discharge), batch_size=CFG["batch"], drop_last=True)

model = Runoff(**CFG)
opt = torch.optim.Adam(model.parameters(), lr=5e-3)
for w, s, q in basins:
    loss = nn.functional.mse_loss(model(w, s), q)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"mse {loss.item():.4f}")
