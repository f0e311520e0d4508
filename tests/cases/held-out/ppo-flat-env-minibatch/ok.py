import numpy as np
import torch
import torch.nn as nn

STEPS, ENVS = 10, 6


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(5, 12)
        self.lstm = nn.LSTM(12, 8)
        self.value = nn.Linear(8, 1)

    def forward(self, obs, done, state):
        n = state[0].shape[1]
        outs = []
        for x, d in zip(self.body(obs).tanh().reshape(-1, n, 12), done.reshape(-1, n)):
            keep = (1 - d).view(1, -1, 1)
            y, state = self.lstm(x.unsqueeze(0), (keep * state[0], keep * state[1]))
            outs.append(y)
        return self.value(torch.cat(outs).flatten(0, 1)).view(-1)


torch.manual_seed(58)
obs = torch.randn(STEPS, ENVS, 5)
dones = (torch.rand(STEPS, ENVS) < 0.1).float().reshape(-1)
returns = obs[..., 0].flip(0).cumsum(0).flip(0).reshape(-1)
start = torch.zeros(1, ENVS, 8)
flat = np.arange(STEPS * ENVS).reshape(STEPS, ENVS)
critic = Critic()
opt = torch.optim.Adam(critic.parameters(), 0.01)

for envs in np.random.default_rng(1).permutation(ENVS).reshape(3, 2):
    idx = flat[:, envs].ravel()
    values = critic(obs.reshape(-1, 5)[idx], dones[idx], (start[:, envs], start[:, envs]))
    loss = 0.5 * ((values - returns[idx]) ** 2).mean()
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
