import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class EmotionNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(8, 14, batch_first=True)
        self.out = nn.Linear(28, 4)

    def embed(self, prosody):
        y = self.gru(prosody)[0].transpose(1, 2)
        return torch.cat([F.adaptive_avg_pool1d(y, 1), F.adaptive_max_pool1d(y, 1)], 1).view(len(y), -1)


torch.manual_seed(127)
prosody = torch.randn(36, 17, 8)
emotion = F.one_hot(prosody[:, :, :4].mean(1).argmax(1), 4).float()
net = EmotionNet()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for x, y in DataLoader(TensorDataset(prosody, emotion), batch_size=9, shuffle=True):
    lam = 0.5 + 0.5 * torch.rand(()).item()
    z = net.embed(x)
    z, y = lam * z + (1 - lam) * z.flip(0), lam * y + (1 - lam) * y.flip(0)
    loss = F.cross_entropy(net.out(z), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"lam {lam:.2f} loss {loss.item():.4f}")
