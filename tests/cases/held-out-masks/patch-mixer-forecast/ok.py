import torch
from torch import nn

torch.manual_seed(50)
LOOKBACK, HORIZON, PATCH = 24, 4, 6
t = torch.arange(220.0)
traffic = torch.stack([torch.sin(t / p) for p in (3, 5, 8)], 1) + 0.1 * torch.randn(220, 3)


class PatchMixer(nn.Module):
    def __init__(self, d=10):
        super().__init__()
        n = LOOKBACK // PATCH
        self.embed = nn.Linear(PATCH, d)
        self.over_patches = nn.Linear(n, n)
        self.head = nn.Linear(n * d, HORIZON)

    def forward(self, x):
        batch, time, channels = x.shape
        level = x.mean(1, keepdim=True)
        z = (x - level).transpose(1, 2).reshape(batch * channels, time // PATCH, PATCH)
        z = self.embed(z)
        z = z + nn.functional.gelu(self.over_patches(z.mT)).mT
        return self.head(z.flatten(1)).view(batch, channels, HORIZON).transpose(1, 2) + level


model = PatchMixer()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(6):
    window = traffic[torch.randint(0, 190, (7, 1)) + torch.arange(LOOKBACK + HORIZON)]
    loss = nn.functional.mse_loss(model(window[:, :LOOKBACK]), window[:, LOOKBACK:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, round(loss.item(), 5))
