import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class VitalsModel(nn.Module):
    def __init__(self, n_static, n_vitals, hidden=10, layers=3):
        super().__init__()
        self.layers, self.hidden = layers, hidden
        self.init = nn.Linear(n_static, layers * hidden)
        self.gru = nn.GRU(n_vitals, hidden, layers, batch_first=True)
        self.risk = nn.Linear(hidden, 1)

    def forward(self, static, vitals):
        h0 = torch.tanh(self.init(static)).view(-1, self.layers, self.hidden)
        out, _ = self.gru(vitals, h0)
        return self.risk(out[:, -1])


torch.manual_seed(19)
static, vitals = torch.randn(15, 6), torch.randn(15, 8, 5)
outcome = (static[:, :1] + vitals[:, -1, :1] > 0).float()
ward = DataLoader(TensorDataset(static, vitals, outcome), batch_size=3)
model = VitalsModel(6, 5)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
bce = nn.BCEWithLogitsLoss()
for s, v, y in ward:
    loss = bce(model(s, v), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
