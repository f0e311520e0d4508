import torch
from torch import nn
from torch.distributions import Categorical

N_ENVS, HORIZON = 6, 11


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = nn.GRU(2, 16, batch_first=True)
        self.pi = nn.Linear(16, 3)

    def forward(self, obs, h=None):
        z, h = self.memory(obs, h)
        return Categorical(logits=self.pi(z)), h


torch.manual_seed(0)
policy = Policy()
optim = torch.optim.Adam(policy.parameters(), 5e-3)
for update in range(3):
    pos, goal, h = torch.zeros(N_ENVS), torch.randn(N_ENVS), None
    seen, taken, rewards = [], [], []
    for t in range(HORIZON):
        obs = torch.stack([pos, goal * (t == 0)], -1)
        with torch.no_grad():
            dist, h = policy(obs[:, None], h)
        action = dist.sample()[:, 0]
        pos = pos + 0.2 * (action - 1)
        seen.append(obs)
        taken.append(action)
        rewards.append(-(pos - goal).abs())
    returns = torch.stack(rewards).flip(0).cumsum(0).flip(0)
    seen, taken, returns = torch.stack(seen), torch.stack(taken), returns
    dist, _ = policy(seen)
    loss = -(dist.log_prob(taken) * (returns - returns.mean())).mean()
    optim.zero_grad()
    loss.backward()
    optim.step()
    print(f"update {update}: {loss.item():.4f}")
