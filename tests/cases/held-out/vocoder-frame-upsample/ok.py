import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

HOP = 4


class Vocoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.frame = nn.GRU(5, 12, batch_first=True, bidirectional=True)
        self.sample = nn.GRU(7, 10, batch_first=True)
        self.level = nn.Linear(10, 16)

    def forward(self, mel, previous):
        cond = self.frame(mel)[0].reshape(len(mel), mel.size(1) * HOP, 6)
        out, _ = self.sample(torch.cat([cond, previous[..., None] / 8 - 1], -1))
        return self.level(out)


torch.manual_seed(78)
speech = TensorDataset(torch.randn(12, 6, 5), torch.randint(16, (12, 6 * HOP + 1)))
vocoder = Vocoder()
opt = torch.optim.Adam(vocoder.parameters(), 0.01)

for mel, audio in DataLoader(speech, batch_size=3):
    loss = F.cross_entropy(vocoder(mel, audio[:, :-1]).view(-1, 16), audio[:, 1:].reshape(-1))
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
