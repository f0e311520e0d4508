import torch
import torch.nn as nn
from torch.utils.data import DataLoader


class Reconstructor(nn.Module):
    def __init__(self, channels=3, dim=8):
        super().__init__()
        self.encoder = nn.GRU(channels, dim, num_layers=2, batch_first=True, bidirectional=True)
        self.decoder = nn.GRU(dim, dim, batch_first=True)
        self.restore = nn.Linear(dim, channels)

    def forward(self, x):
        _, h = self.encoder(x)
        code = h.view(2, 2, len(x), -1)[-1].sum(0)
        y, _ = self.decoder(code[:, None].expand(-1, x.size(1), -1), code[None])
        return self.restore(y).flip(1)


torch.manual_seed(135)
telemetry = torch.cos(torch.arange(12.0)[None, :, None] / 3 + 6 * torch.rand(21, 1, 3))
model = Reconstructor()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for i, window in enumerate(DataLoader(telemetry, batch_size=4)):
    loss = nn.functional.mse_loss(model(window), window)
    (loss / 2).backward()
    if i % 2:
        opt.step()
        opt.zero_grad()
        print(f"{loss.item():.4f}")

with torch.no_grad():
    error = (model(telemetry) - telemetry).pow(2).mean(dim=(1, 2))
print("most unusual window:", error.argmax().item())
