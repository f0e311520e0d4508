import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class BandSplitBlock(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.over_time = nn.LSTM(dim, dim, batch_first=True)
        self.over_bands = nn.LSTM(dim, dim // 2, batch_first=True, bidirectional=True)

    def forward(self, z):
        b, k, t, d = z.shape
        z = z + self.over_time(z.reshape(b * k, t, d))[0].reshape(b, k, t, d)
        u = z.transpose(1, 2).reshape(b * t, k, d)
        u = self.over_bands(u)[0].reshape(b, t, k, d)
        return z + u.transpose(1, 2)


torch.manual_seed(19)
clean = torch.rand(16, 5, 12, 3)
noisy = clean + 0.3 * torch.rand_like(clean)
masker = nn.Sequential(nn.Linear(3, 8), BandSplitBlock(8), nn.Linear(8, 3), nn.Sigmoid())
opt = torch.optim.Adam(masker.parameters(), lr=0.01)
for mix, ref in DataLoader(TensorDataset(noisy, clean), batch_size=4):
    loss = nn.functional.l1_loss(masker(mix) * mix, ref)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"l1 {loss.item():.4f}")
