import torch
from torch import nn


class Team(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4 + 8, 8)
        self.q = nn.Linear(8, 3)

    def forward(self, episodes):
        games, steps, agents, _ = episodes.shape
        h, qs = episodes.new_zeros(games, agents, 8), []
        for t in range(steps):
            heard = h.mean(1, keepdim=True).expand_as(h)
            x = torch.cat([episodes[:, t], heard], -1).view(games * agents, -1)
            h = self.cell(x, h.view(-1, 8)).view(games, agents, 8)
            qs.append(self.q(h))
        return torch.stack(qs, 1)


torch.manual_seed(85)
team = Team()
opt = torch.optim.RMSprop(team.parameters(), 0.005)
for _ in range(3):
    obs, act = torch.randn(5, 7, 5, 4), torch.randint(0, 3, (5, 7, 5, 1))
    q_total = team(obs).gather(3, act).sum(2)
    loss = nn.functional.mse_loss(q_total, obs[..., :1].mean(2))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
