import torch
from torch import nn


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(2, 12)
        self.memory = nn.GRU(12, 16)
        self.policy = nn.Linear(16, 4)

    def forward(self, obs, state):
        x = torch.relu(self.body(obs))
        x, state = self.memory(x, state)
        return torch.distributions.Categorical(logits=self.policy(x)), state


torch.manual_seed(12)
MOVES = torch.tensor([[0.0, 1], [0, -1], [1, 0], [-1, 0]])
num_envs = 5
agent = Agent()
opt = torch.optim.Adam(agent.parameters(), lr=0.01)
for episode in range(3):
    where, state, logp = torch.randn(num_envs, 2) * 3, None, 0
    for t in range(7):
        dist, state = agent(where, state)
        move = dist.sample()
        logp = logp + dist.log_prob(move)
        where = where + MOVES[move]
    reward = -where.norm(dim=1)
    loss = -(logp * (reward - reward.mean())).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(episode, f"return {reward.mean().item():.3f} loss {loss.item():.4f}")
