import torch
from torch import nn

torch.manual_seed(36)


def flock(n_agents=5, n_steps=12):
    pos, vel, track = torch.randn(n_agents, 2), 0.3 * torch.randn(n_agents, 2), []
    for _ in range(n_steps):
        vel = 0.9 * vel + 0.1 * (pos.mean(0) - pos)
        pos = pos + vel
        track.append(pos)
    return torch.stack(track, dim=1)


class Social(nn.Module):
    def __init__(self):
        super().__init__()
        self.motion = nn.GRU(2, 16, batch_first=True)
        self.across_agents = nn.MultiheadAttention(16, 2, batch_first=True)
        self.step = nn.Linear(32, 2)

    def forward(self, tracks):
        own, _ = self.motion(tracks)
        by_time = own.transpose(0, 1)
        others, _ = self.across_agents(by_time, by_time, by_time)
        return tracks + self.step(torch.cat([own, others.transpose(0, 1)], -1))


model = Social()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for scene in range(5):
    tracks = flock()
    loss = (model(tracks[:, :-1]) - tracks[:, 1:]).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"scene {scene}: {loss.item():.5f}")
