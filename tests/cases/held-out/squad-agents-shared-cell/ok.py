import torch
from torch import nn
import torch.nn.functional as F

EPISODES, STEPS, AGENTS = 4, 7, 3


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(5, 10)
        self.q = nn.Linear(10, 4)

    def forward(self, obs, h):
        h = self.cell(obs.reshape(-1, 5), h.reshape(-1, 10))
        return self.q(h).view(-1, AGENTS, 4), h.view(-1, AGENTS, 10)


torch.manual_seed(31)
agent = Agent()
opt = torch.optim.RMSprop(agent.parameters(), 1e-3)

for update in range(3):
    obs = torch.randn(EPISODES, STEPS, AGENTS, 5)
    actions = torch.randint(4, (EPISODES, STEPS, AGENTS, 1))
    reward = obs[..., 0].mean(2)
    h, qs = torch.zeros(EPISODES, AGENTS, 10), []
    for t in range(STEPS):
        q, h = agent(obs[:, t], h)
        qs.append(q)
    qs = torch.stack(qs, 1)
    team = qs.gather(3, actions).sum((2, 3))
    loss = F.mse_loss(team[:, :-1], reward[:, :-1] + 0.9 * qs[:, 1:].detach().amax(3).sum(2))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
