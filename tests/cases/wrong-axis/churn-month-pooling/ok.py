import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

np.random.seed(11)
torch.manual_seed(11)
usage = np.random.rand(48, 12, 5).astype(np.float32)
churned = (usage[:, -3:, 0].mean(1) < 0.5).astype(np.int64)
customers = TensorDataset(torch.tensor(usage), torch.tensor(churned))


class Churn(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(5, 18, num_layers=2, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(18, 8), nn.Tanh(), nn.Linear(8, 2))

    def forward(self, months):
        outputs, _ = self.gru(months)
        pooled = torch.mean(outputs, 1)
        return self.mlp(pooled)


model, criterion = Churn(), nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for months, label in DataLoader(customers, batch_size=12, shuffle=True):
    optimizer.zero_grad()
    loss = criterion(model(months), label)
    loss.backward()
    optimizer.step()
    print("loss", round(loss.item(), 4))
