import torch
import torch.nn as nn
import torch.nn.functional as F


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.LSTM(9, 6, batch_first=True, bidirectional=True)
        self.tiers = nn.ModuleList(nn.LSTM(24, 6, batch_first=True, bidirectional=True) for _ in range(2))
        self.phones = nn.Linear(12, 8)

    def forward(self, fbank):
        x, _ = self.base(fbank)
        for tier in self.tiers:
            b, t, d = x.shape
            x, _ = tier(x[:, :t - t % 2].reshape(b, t // 2, 2 * d))
        return self.phones(x).log_softmax(-1).transpose(0, 1)


torch.manual_seed(14)
net = Listener()
opt = torch.optim.Adam(net.parameters(), 0.01)
for frames in (33, 28, 37):
    logp = net(torch.randn(4, frames, 9))
    loss = F.ctc_loss(logp, torch.randint(1, 8, (12,)), (len(logp),) * 4, (3,) * 4)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(frames, f"{loss.item():.4f}")
