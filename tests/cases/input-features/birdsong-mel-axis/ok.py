import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

N_MELS, N_FRAMES, SPECIES = 16, 27, 5


class Birds(nn.Module):
    def __init__(self):
        super().__init__()
        self.bn = nn.BatchNorm1d(N_MELS)
        self.gru = nn.GRU(N_MELS, 12, batch_first=True)
        self.species = nn.Linear(12, SPECIES)

    def forward(self, spec):
        out, _ = self.gru(self.bn(spec).mT)
        return self.species(out.mean(dim=1))


torch.manual_seed(121)
calls = TensorDataset(torch.rand(24, N_MELS, N_FRAMES), torch.arange(24) % SPECIES)
model = Birds()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for spec, bird in DataLoader(calls, batch_size=6):
    loss = F.cross_entropy(model(spec), bird)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
