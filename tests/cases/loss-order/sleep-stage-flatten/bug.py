import torch
import torch.nn as nn
import torch.nn.functional as F

STAGES = 5


class Hypnogram(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(7, 10, batch_first=True, bidirectional=True)
        self.head = nn.Conv1d(20, STAGES, kernel_size=1)

    def forward(self, bandpower):
        ctx, _ = self.rnn(bandpower)
        return self.head(ctx.transpose(1, 2))


def criterion(scores, stages):
    logp = scores.log_softmax(dim=1)
    logp = logp.reshape(-1, STAGES)
    return F.nll_loss(logp, stages.reshape(-1))


torch.manual_seed(29)
net = Hypnogram()
opt = torch.optim.Adam(net.parameters(), 0.02)
for _ in range(4):
    nights = torch.randn(4, 18, 7)
    loss = criterion(net(nights), nights[..., :STAGES].argmax(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
