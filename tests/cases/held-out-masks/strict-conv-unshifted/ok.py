import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(52)
LEVELS = 12


def waves(n):
    w = torch.sin(6.28 * torch.rand(n, 1) + 0.5 * torch.arange(19))
    return ((w + 1) / 2 * (LEVELS - 1)).round().long()


class MaskedConv(nn.Conv1d):
    def __init__(self, cin, cout, k, strict):
        super().__init__(cin, cout, k, padding=k // 2)
        self.register_buffer("taps", (torch.arange(k) < k // 2 + (0 if strict else 1)).float())

    def forward(self, x):
        return F.conv1d(x, self.weight * self.taps, self.bias, padding=self.padding)


emb = nn.Embedding(LEVELS, 8)
body = nn.Sequential(MaskedConv(8, 16, 7, True), nn.ReLU(), MaskedConv(16, LEVELS, 5, False))
opt = torch.optim.Adam([*emb.parameters(), *body.parameters()], lr=0.02)
for step in range(5):
    x = waves(6)
    loss = F.cross_entropy(body(emb(x).transpose(1, 2)), x)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"bits {loss.item() / 0.6931:.4f}")
