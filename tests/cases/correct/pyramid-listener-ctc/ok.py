import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Listener(nn.Module):
    def __init__(self, mels, h, symbols):
        super().__init__()
        self.layers = nn.ModuleList([
            nn.LSTM(2 * mels, h, batch_first=True, bidirectional=True),
            nn.LSTM(4 * h, h, batch_first=True, bidirectional=True),
        ])
        self.out = nn.Linear(2 * h, symbols)

    def forward(self, x):
        for layer in self.layers:
            b, t, d = x.shape
            x, _ = layer(x[:, :t // 2 * 2].contiguous().view(b, t // 2, d * 2))
        return self.out(x).log_softmax(-1).transpose(0, 1)


torch.manual_seed(8)
data = TensorDataset(torch.randn(18, 37, 6), torch.randint(1, 9, (18, 3)))
listener = Listener(6, 8, 9)
opt = torch.optim.Adam(listener.parameters(), lr=0.01)
for fbank, phones in DataLoader(data, batch_size=6):
    logp = listener(fbank)
    frames = torch.full((len(fbank),), len(logp))
    loss = F.ctc_loss(logp, phones, frames, torch.full_like(frames, 3))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
