import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class SegmentGRU(nn.Module):
    def __init__(self, seg, horizon):
        super().__init__()
        self.seg = seg
        self.value = nn.Linear(seg, 12)
        self.gru = nn.GRU(12, 12, batch_first=True)
        self.predict = nn.Linear(12, horizon)

    def forward(self, x):
        batch, lookback, products = x.shape
        anchor = x[:, -1:, :]
        x = (x - anchor).permute(0, 2, 1).reshape(-1, lookback // self.seg, self.seg)
        _, hn = self.gru(self.value(x).relu())
        return self.predict(hn).view(batch, products, -1).permute(0, 2, 1) + anchor


torch.manual_seed(210)
sales = torch.randn(51, 6).cumsum(0) / 5
weeks = [(sales[d:d + 21], sales[d + 21:d + 28]) for d in range(24)]
model = SegmentGRU(seg=7, horizon=7)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for seen, coming in DataLoader(weeks, batch_size=6, shuffle=True):
    loss = F.l1_loss(model(seen), coming)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
