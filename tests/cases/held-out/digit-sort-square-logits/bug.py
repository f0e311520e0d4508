import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

DIGITS = 10
LENGTH = 10


class Sorter(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(DIGITS, 8)
        self.lstm = nn.LSTM(8, 16, batch_first=True, bidirectional=True)
        self.digit = nn.Linear(32, DIGITS)

    def forward(self, xs):
        out, _ = self.lstm(self.emb(xs))
        return F.log_softmax(self.digit(out), dim=-1)


torch.manual_seed(87)
sorter = Sorter()
nll = nn.NLLLoss()
opt = torch.optim.Adam(sorter.parameters(), 0.01)

for xs in DataLoader(torch.randint(DIGITS, (24, LENGTH)), batch_size=6):
    loss = nll(sorter(xs), xs.sort(dim=1).values)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
