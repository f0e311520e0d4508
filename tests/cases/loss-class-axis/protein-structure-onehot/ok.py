import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(19)
residues = torch.randint(0, 20, (20, 17))
structure = F.one_hot(residues % 3, 3).float()
chains = DataLoader(TensorDataset(residues, structure), batch_size=5)


class Folder(nn.Module):
    def __init__(self):
        super().__init__()
        self.aa = nn.Embedding(20, 8)
        self.lstm = nn.LSTM(8, 12, batch_first=True, bidirectional=True)
        self.q3 = nn.Linear(24, 3)

    def forward(self, chain):
        return self.q3(self.lstm(self.aa(chain))[0])


folder = Folder()
loss_fn = nn.CrossEntropyLoss()
opt = torch.optim.Adam(folder.parameters(), lr=0.02)
for chain, truth in chains:
    pred = folder(chain)
    loss = loss_fn(pred.transpose(1, 2), truth.transpose(1, 2))
    opt.zero_grad()
    loss.backward()
    opt.step()
    acc = (pred.argmax(-1) == truth.argmax(-1)).float().mean()
    print(f"loss {loss.item():.3f} q3 {acc.item():.3f}")
