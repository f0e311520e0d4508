import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

MONTHS = 12


class Churn(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.lstm = nn.LSTM(features, 20, batch_first=True)
        self.drop = nn.Dropout(0.1)
        self.fc = nn.Linear(20, 2)

    def forward(self, usage):
        out, _ = self.lstm(usage)
        return self.fc(self.drop(out[:, -1]))


torch.manual_seed(63)
usage = torch.randn(50, MONTHS, 5)
left = (usage[:, -3:, 0].sum(1) < 0).long()
customers = DataLoader(TensorDataset(usage, left), batch_size=12, shuffle=True, drop_last=True)
model = Churn(5)
optimizer = torch.optim.Adam(model.parameters())

for x, y in customers:
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print("train loss: %.3f" % loss.item())
