import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset


class Stays(Dataset):
    def __init__(self, n_patients, hours=18, n_vitals=6):
        self.vitals = torch.randn(n_patients, hours, n_vitals)
        self.alarm = (self.vitals[..., 0].cumsum(1) > 1.5).float()

    def __len__(self):
        return len(self.vitals)

    def __getitem__(self, i):
        return {"vitals": self.vitals[i], "alarm": self.alarm[i]}


class RiskTracker(nn.Module):
    def __init__(self, n_vitals=6, units=14):
        super().__init__()
        self.cell = nn.GRUCell(n_vitals, units)
        self.risk = nn.Linear(units, 1)

    def forward(self, vitals):
        h, scores = None, []
        for reading in vitals.unbind(1):
            h = self.cell(reading, h)
            scores.append(self.risk(h).squeeze(-1))
        return torch.stack(scores, dim=1)


torch.manual_seed(3)
tracker = RiskTracker()
optim = torch.optim.Adam(tracker.parameters(), 0.01)
bce = nn.BCEWithLogitsLoss()
for n, batch in enumerate(DataLoader(Stays(40), batch_size=10)):
    loss = bce(tracker(batch["vitals"]), batch["alarm"])
    optim.zero_grad()
    loss.backward()
    optim.step()
    print("batch %d: %.4f" % (n, loss.item()))
