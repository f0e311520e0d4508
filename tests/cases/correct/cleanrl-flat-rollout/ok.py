import numpy as np
import torch
import torch.nn as nn

torch.manual_seed(72)
T, E = 6, 6


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(5, 8)
        self.lstm = nn.LSTM(8, 10)
        self.value = nn.Linear(10, 1)

    def forward(self, flat_obs, done, state):
        n = state[0].shape[1]
        outs = []
        for x, d in zip(self.trunk(flat_obs).reshape(-1, n, 8), done.reshape(-1, n)):
            keep = (1.0 - d).view(1, -1, 1)
            y, state = self.lstm(x.unsqueeze(0), (keep * state[0], keep * state[1]))
            outs.append(y)
        return self.value(torch.cat(outs).flatten(0, 1)).view(-1)


obs, dones = torch.randn(T, E, 5), (torch.rand(T, E) < 0.15).float()
b_obs, b_done, b_ret = obs.reshape(-1, 5), dones.reshape(-1), obs[..., 0].reshape(-1)
grid = np.arange(T * E).reshape(T, E)
first = torch.zeros(1, E, 10)
critic = Critic()
opt = torch.optim.Adam(critic.parameters(), 0.01)
for envs in np.random.default_rng(72).permutation(E).reshape(2, 3):
    rows = grid[:, envs].ravel()
    v = critic(b_obs[rows], b_done[rows], (first[:, envs], first[:, envs]))
    loss = 0.5 * ((v - b_ret[rows]) ** 2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
