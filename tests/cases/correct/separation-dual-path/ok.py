import torch
from torch import nn
from einops import rearrange


class DualPath(nn.Module):
    def __init__(self, ch=6):
        super().__init__()
        self.enc = nn.Conv1d(1, ch, 2, stride=2)
        self.intra = nn.LSTM(ch, ch // 2, batch_first=True, bidirectional=True)
        self.inter = nn.LSTM(ch, ch)
        self.dec = nn.ConvTranspose1d(ch, 1, 2, stride=2)

    def forward(self, wave):
        b = len(wave)
        basis = self.enc(wave)
        x = rearrange(basis, "b c (s k) -> (b s) k c", k=8)
        x = x + self.intra(x)[0]
        x = rearrange(x, "(b s) k c -> s (b k) c", b=b)
        x = x + self.inter(x)[0]
        mask = rearrange(x, "s (b k) c -> b c (s k)", b=b).sigmoid()
        return self.dec(basis * mask)


torch.manual_seed(8)
net = DualPath()
opt = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(3):
    voice = torch.sin(torch.arange(80) * torch.rand(4, 1, 1))
    loss = nn.functional.mse_loss(net(voice + 0.3 * torch.randn_like(voice)), voice)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
