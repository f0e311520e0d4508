import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Splice(nn.Module):
    def __init__(self):
        super().__init__()
        self.scan = nn.LSTM(4, 12, batch_first=True, bidirectional=True)
        self.region = nn.Linear(24, 3)

    def forward(self, bases):
        return self.region(self.scan(F.one_hot(bases, 4).float())[0])


def fit(model, loader):
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for bases, regions in loader:
        logits = model(bases)
        target = F.one_hot(regions, 3).float()
        loss = criterion(logits.flatten(0, 1), target.flatten(0, 1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"loss {loss.item():.4f}")


torch.manual_seed(12)
dna = torch.randint(4, (28, 21))
fit(Splice(), DataLoader(TensorDataset(dna, (dna + dna.roll(1, 1)) % 3), batch_size=7))
