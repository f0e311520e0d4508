import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Stager(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(7, 12)
        self.attn = nn.MultiheadAttention(12, 2)
        self.gru = nn.GRU(12, 10, batch_first=True)
        self.stage = nn.Linear(10, 5)

    def forward(self, night):
        x = self.proj(night).transpose(0, 1)
        x = x + self.attn(x, x, x, need_weights=False)[0]
        x, _ = self.gru(x.transpose(0, 1))
        return self.stage(x).permute(0, 2, 1)


torch.manual_seed(28)
nights = TensorDataset(torch.randn(16, 18, 7), torch.randint(5, (16, 18)))
stager = Stager()
opt = torch.optim.AdamW(stager.parameters(), 0.01)

for bands, stages in DataLoader(nights, batch_size=4):
    loss = F.cross_entropy(stager(bands), stages)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("train loss: %.3f" % loss.item())
