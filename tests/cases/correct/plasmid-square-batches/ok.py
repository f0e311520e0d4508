import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader


class Annotator(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(4, 8, bidirectional=True)
        self.region = nn.Linear(16, 8)

    def forward(self, bases):
        x = F.one_hot(bases, 4).float().permute(1, 0, 2)
        y, _ = self.rnn(x)
        return self.region(y).permute(1, 2, 0)


rng = np.random.RandomState(13)
torch.manual_seed(13)
reads = rng.randint(0, 4, (32, 8))
regions = (reads.cumsum(axis=1) % 8).astype(np.int64)
loader = DataLoader(list(zip(reads, regions)), batch_size=8)
annotator = Annotator()
opt = torch.optim.Adam(annotator.parameters(), lr=0.01)
for bases, gold in loader:
    loss = F.cross_entropy(annotator(bases), gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("loss", round(loss.item(), 4))
