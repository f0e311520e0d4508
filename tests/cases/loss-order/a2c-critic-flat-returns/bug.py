import torch
import torch.nn.functional as F
from torch import nn

num_steps, num_envs, gamma = 9, 4, 0.95


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.core = nn.LSTM(3, 14, batch_first=True)
        self.v = nn.Linear(14, 1)

    def forward(self, obs):
        return self.v(self.core(obs.transpose(0, 1))[0])


torch.manual_seed(1)
critic = Critic()
opt = torch.optim.RMSprop(critic.parameters(), lr=2e-3)
for rollout in range(4):
    obs = torch.zeros(num_steps, num_envs, 3)
    rewards = torch.zeros(num_steps, num_envs)
    state = torch.randn(num_envs, 3)
    for step in range(num_steps):
        obs[step] = state
        state = 0.9 * state + 0.1 * torch.randn(num_envs, 3)
        rewards[step] = -state.norm(dim=-1)
    returns, running = torch.zeros_like(rewards), torch.zeros(num_envs)
    for step in reversed(range(num_steps)):
        running = rewards[step] + gamma * running
        returns[step] = running
    values = critic(obs).reshape(-1)
    value_loss = F.mse_loss(values, returns.reshape(-1))
    opt.zero_grad()
    value_loss.backward()
    opt.step()
    print(rollout, f"{value_loss.item():.4f}")
