import torch
from torch import nn


class Amp(nn.Module):
    def __init__(self):
        super().__init__()
        self.rec = nn.LSTM(1, 8, batch_first=True)
        self.mix = nn.Linear(8, 1)
        self.state = None

    def forward(self, dry):
        wet, state = self.rec(dry, self.state)
        self.state = tuple(s.detach() for s in state)
        return self.mix(wet) + dry


torch.manual_seed(15)
dry = torch.sin(torch.rand(4, 1, 1) * torch.arange(120.0).view(1, -1, 1))
driven = torch.tanh(3 * dry)
amp = Amp()
opt = torch.optim.Adam(amp.parameters(), lr=5e-3)
for x, y in zip(dry.split(30, dim=1), driven.split(30, dim=1)):
    esr = (amp(x) - y).square().sum() / y.square().sum()
    opt.zero_grad()
    esr.backward()
    opt.step()
    print(f"ESR {esr.item():.4f}")
