import torch
from torch import nn


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(3, 12)
        self.pi = nn.Linear(12, 2)
        self.v = nn.Linear(12, 1)

    def forward(self, obs, state):
        h, c = self.cell(obs, state)
        return torch.distributions.Categorical(logits=self.pi(h)), self.v(h), (h, c)


torch.manual_seed(58)
ac = ActorCritic()
opt = torch.optim.Adam(ac.parameters(), 0.01)
for episode in range(3):
    state, values, logps, rewards = None, [], [], []
    for t in range(9):
        obs = torch.randn(1, 3)
        dist, value, state = ac(obs, state)
        action = dist.sample()
        values.append(value)
        logps.append(dist.log_prob(action))
        rewards.append(float(action.item() == (obs[0, 0].item() > 0)))
    returns = torch.tensor([sum(r * 0.9 ** k for k, r in enumerate(rewards[t:])) for t in range(9)])
    advantage = returns - torch.cat(values)
    loss = advantage.pow(2).mean() - (torch.cat(logps) * advantage.detach()).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(episode, f"{loss.item():.4f}")
