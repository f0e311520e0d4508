import torch
import torch.nn as nn


class AmpModel(nn.Module):
    def __init__(self, units=10):
        super().__init__()
        self.rec = nn.LSTM(1, units, batch_first=True)
        self.mix = nn.Linear(units, 1)
        self.state = None

    def forward(self, audio):
        y, self.state = self.rec(audio, self.state)
        return audio + self.mix(y)

    def truncate(self):
        self.state = tuple(s.detach() for s in self.state)


torch.manual_seed(18)
batch_size, n_samples, chunk = 4, 160, 40
dry = torch.randn(batch_size, n_samples, 1) * 0.4
wet = torch.tanh(3 * dry)
amp = AmpModel()
opt = torch.optim.Adam(amp.parameters(), lr=5e-3)

for x, y in zip(dry.split(chunk, 1), wet.split(chunk, 1)):
    esr = (amp(x) - y).pow(2).sum() / y.pow(2).sum()
    opt.zero_grad()
    esr.backward()
    opt.step()
    amp.truncate()
    print(f"esr {esr.item():.4f}")
