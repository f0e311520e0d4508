import torch
from torch import nn


class Alpha(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(5, 12, batch_first=True)
        self.score = nn.Linear(12, 1)

    def forward(self, bars):
        z = self.gru(bars)[0][:, -1]
        z = (z - z.mean(0)) / (z.std(0) + 1e-5)
        return self.score(z).squeeze(-1)


def listnet(scores, returns):
    return -(returns.softmax(0) * scores.log_softmax(0)).sum()


torch.manual_seed(19)
market = torch.randn(14, 30, 5)
alpha = Alpha()
opt = torch.optim.Adam(alpha.parameters(), 0.01)
for day in range(20, 24):
    loss = listnet(alpha(market[:, day - 20:day]), market[:, day, 0])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(day, f"{loss.item():.4f}")
