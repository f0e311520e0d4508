import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Hazard(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(5, 9, batch_first=True)
        self.risk = nn.Linear(9, 1, bias=False)

    def forward(self, visits, count):
        out, _ = self.gru(visits)
        return self.risk(out[torch.arange(len(out)), count - 1]).squeeze(1)


def cox(risk, days, event):
    order = days.argsort(descending=True)
    risk, event = risk[order], event[order]
    return -((risk - risk.logcumsumexp(0)) * event).sum() / event.sum().clamp(min=1)


torch.manual_seed(5)
cohort = TensorDataset(torch.randn(36, 7, 5), torch.randint(2, 8, (36,)), torch.rand(36), torch.rand(36) < 0.7)
model = Hazard()
opt = torch.optim.Adam(model.parameters(), 0.01)

for visits, count, days, event in DataLoader(cohort, batch_size=12):
    loss = cox(model(visits, count), days, event)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("train loss: %.3f" % loss.item())
