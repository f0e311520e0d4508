import torch
import torch.nn as nn
import torch.nn.functional as F

FRAME, LEVELS = 4, 16


class TwoTier(nn.Module):
    def __init__(self):
        super().__init__()
        self.slow = nn.GRU(FRAME, 10, batch_first=True)
        self.up = nn.Linear(10, FRAME * 5)
        self.fast = nn.GRU(6, 12, batch_first=True)
        self.level = nn.Linear(12, LEVELS)

    def forward(self, q):
        x = q.float() / LEVELS - 0.5
        frames, _ = self.slow(x[:, :-FRAME].reshape(len(x), -1, FRAME))
        cond = self.up(frames).view(len(x), -1, 5)
        y, _ = self.fast(torch.cat([cond, x[:, FRAME - 1:-1, None]], 2))
        return self.level(y)


torch.manual_seed(84)
net = TwoTier()
opt = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(4):
    audio = (7.5 + 7.5 * torch.sin(torch.arange(20) * torch.rand(3, 1))).long()
    loss = F.cross_entropy(net(audio).transpose(1, 2), audio[:, FRAME:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
