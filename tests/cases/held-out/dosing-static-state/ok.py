import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Response(nn.Module):
    def __init__(self, depth=3, width=10):
        super().__init__()
        self.init = nn.ModuleList(nn.Linear(4, width) for _ in range(depth))
        self.gru = nn.GRU(2, width, depth, batch_first=True)
        self.level = nn.Linear(width, 1)

    def forward(self, patient, doses):
        h0 = torch.stack([torch.tanh(f(patient)) for f in self.init], dim=0)
        out, _ = self.gru(doses, h0)
        return self.level(out)


torch.manual_seed(23)
patients = torch.randn(15, 4)
doses = torch.rand(15, 9, 2)
plasma = doses[..., :1].cumsum(1) * patients[:, None, :1].sigmoid()
model = Response()
opt = torch.optim.Adam(model.parameters(), lr=0.01)

for p, d, y in DataLoader(TensorDataset(patients, doses, plasma), batch_size=3):
    loss = F.mse_loss(model(p, d), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
