import torch
import torch.nn as nn
from torch.utils.data import DataLoader


class ProbForecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 12, 2, batch_first=True)
        self.dist = nn.Linear(12, 2)

    def forward(self, z, state=None):
        y, state = self.lstm(z, state)
        loc, raw = self.dist(y).split(1, dim=-1)
        return loc, nn.functional.softplus(raw) + 1e-3, state

    @torch.no_grad()
    def sample(self, past, horizon, n_paths):
        _, _, state = self(past[:, :-1])
        state = tuple(s.repeat(1, n_paths, 1) for s in state)
        z, path = past[:, -1:].repeat(n_paths, 1, 1), []
        for _ in range(horizon):
            loc, scale, state = self(z, state)
            z = loc + scale * torch.randn_like(loc)
            path.append(z)
        return torch.cat(path, 1).view(n_paths, len(past), horizon)


torch.manual_seed(133)
meters = (0.2 * torch.randn(18, 14, 1)).cumsum(1)
model = ProbForecaster()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for z in DataLoader(meters, batch_size=5):
    loc, scale, _ = model(z[:, :-1])
    loss = nn.functional.gaussian_nll_loss(loc, z[:, 1:], scale ** 2)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
print([round(v, 3) for v in model.sample(meters[:2], 4, 7).mean(0)[0].tolist()])
