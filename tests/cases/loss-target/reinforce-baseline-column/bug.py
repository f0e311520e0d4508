import torch
import torch.nn as nn


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(2, 12)
        self.actor = nn.Linear(12, 2)
        self.critic = nn.Linear(12, 1)

    def forward(self, obs, h):
        h = self.cell(obs, h)
        return torch.distributions.Categorical(logits=self.actor(h)), self.critic(h), h


torch.manual_seed(114)
agent = Agent()
opt = torch.optim.Adam(agent.parameters(), lr=0.01)

for episode in range(4):
    pos, h = 0.0, torch.zeros(1, 12)
    logps, values, rewards = [], [], []
    for t in range(9):
        dist, value, h = agent(torch.tensor([[pos, t / 9]]), h)
        move = dist.sample()
        pos += 0.2 if move.item() else -0.2
        logps.append(dist.log_prob(move))
        values.append(value)
        rewards.append(-abs(pos - 1))
    returns, running = [], 0.0
    for r in reversed(rewards):
        running = r + 0.9 * running
        returns.insert(0, running)
    advantage = torch.tensor(returns) - torch.cat(values)
    loss = advantage.pow(2).mean() - (torch.cat(logps) * advantage.detach()).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"episode {episode} return {sum(rewards):.2f} loss {loss.item():.4f}")
