import torch
import torch.nn as nn
from torch.utils.data import DataLoader


class LatentDynamics(nn.Module):
    def __init__(self):
        super().__init__()
        self.recognise = nn.RNN(2, 9)
        self.advance = nn.GRUCell(1, 9)
        self.observe = nn.Linear(9, 2)

    def forward(self, obs, dt):
        _, z = self.recognise(obs.flip(0))
        path = [z[0]]
        tick = obs.new_full((obs.size(1), 1), dt)
        while len(path) < len(obs):
            path.append(self.advance(tick, path[-1]))
        return self.observe(torch.stack(path))


torch.manual_seed(215)
phase = torch.rand(24, 1) * 6 + 0.3 * torch.arange(14)
swings = list(torch.stack([phase.sin(), phase.cos()], dim=2))
model = LatentDynamics()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for obs in DataLoader(swings, batch_size=6, collate_fn=lambda b: torch.stack(b, dim=1)):
    loss = (model(obs, 0.3) - obs).square().sum(dim=(0, 2)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.3f}")
