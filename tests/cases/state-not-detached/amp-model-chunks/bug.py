import torch
from torch import nn


class Amp(nn.Module):
    def __init__(self):
        super().__init__()
        self.rec = nn.GRU(1, 8, batch_first=True)
        self.mix = nn.Linear(8, 1)
        self.state = None

    def forward(self, dry):
        y, self.state = self.rec(dry, self.state)
        return dry + self.mix(y)

    def cut(self):
        self.state.detach()


torch.manual_seed(2)
clean = torch.randn(3, 80, 1)
driven = torch.tanh(3 * clean)
amp = Amp()
opt = torch.optim.Adam(amp.parameters(), 0.01)
for x, y in zip(clean.split(20, 1), driven.split(20, 1)):
    esr = (amp(x) - y).square().sum() / y.square().sum()
    opt.zero_grad()
    esr.backward()
    opt.step()
    amp.cut()
    print(f"esr {esr.item():.4f}")
