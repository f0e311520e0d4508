import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class WakeWord(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(10, 16, num_layers=2, batch_first=True)
        self.gate = nn.Linear(16, 1)

    def forward(self, frames, h=None):
        y, h = self.gru(frames, h)
        return self.gate(y).squeeze(-1), h


torch.manual_seed(36)
mfcc = torch.randn(24, 18, 10)
active = (mfcc[..., 0] > 0.8).float()
spotter = WakeWord()
opt = torch.optim.Adam(spotter.parameters(), lr=0.01)
for frames, flag in DataLoader(TensorDataset(mfcc, active), batch_size=6):
    loss = nn.functional.binary_cross_entropy_with_logits(spotter(frames)[0], flag)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")

spotter.eval()
with torch.inference_mode():
    h = torch.zeros(2, 16)
    for chunk in mfcc[0].split(6):
        score, h = spotter(chunk, h)
        print(f"peak {score.sigmoid().max():.3f}")
