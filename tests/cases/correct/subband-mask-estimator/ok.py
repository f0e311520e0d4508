import torch
import torch.nn as nn
import torch.nn.functional as F


class Enhancer(nn.Module):
    def __init__(self):
        super().__init__()
        self.freq = nn.LSTM(1, 4, batch_first=True, bidirectional=True)
        self.time = nn.LSTM(8, 6, batch_first=True)
        self.gain = nn.Linear(6, 1)

    def forward(self, mag):
        n, bins, frames = mag.shape
        z, _ = self.freq(mag.transpose(1, 2).reshape(n * frames, bins, 1))
        z = z.unflatten(0, (n, frames)).transpose(1, 2).flatten(0, 1)
        z, _ = self.time(z)
        return mag * self.gain(z).sigmoid().view(n, bins, frames)


def spectrum(wav):
    return torch.stft(wav, 16, 8, window=torch.hann_window(16), return_complex=True).abs()


torch.manual_seed(202)
model = Enhancer()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(4):
    speech = torch.sin(torch.rand(3, 1) * 2 * torch.arange(104))
    loss = F.mse_loss(model(spectrum(speech + 0.5 * torch.randn_like(speech))), spectrum(speech))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
