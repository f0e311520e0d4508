import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def cox_loss(risk, tenure, left):
    order = tenure.argsort(descending=True)
    risk, left = risk[order], left[order]
    return -((risk - risk.logcumsumexp(dim=0)) * left).sum() / left.sum().clamp(min=1)


class Hazard(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 10, batch_first=True)
        self.beta = nn.Linear(10, 1, bias=False)

    def forward(self, usage):
        code = self.gru(usage)[0][:, -1]
        code = code - code.mean(dim=0, keepdim=True)
        return self.beta(code)[:, 0]


torch.manual_seed(218)
usage = torch.randn(48, 12, 4)
tenure = usage[:, -3:, 0].mean(1).exp()
left = (torch.rand(48) < 0.7).float()
model = Hazard()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for x, t, e in DataLoader(TensorDataset(usage, tenure, left), batch_size=12, shuffle=True):
    loss = cox_loss(model(x), t, e)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
