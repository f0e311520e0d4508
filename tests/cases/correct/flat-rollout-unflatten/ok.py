import numpy as np
import torch
import torch.nn as nn

STEPS, ENVS, OBS = 8, 8, 5


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(OBS, 12), nn.Tanh())
        self.lstm = nn.LSTM(12, 16)
        self.v = nn.Linear(16, 1)

    def forward(self, flat_obs, state, flat_done):
        n = state[0].shape[1]
        feats = self.body(flat_obs).reshape(-1, n, 12)
        outs = []
        for f, d in zip(feats, flat_done.reshape(-1, n)):
            keep = (1 - d).view(1, -1, 1)
            y, state = self.lstm(f[None], (keep * state[0], keep * state[1]))
            outs.append(y)
        return self.v(torch.cat(outs).flatten(0, 1)).view(-1)


torch.manual_seed(22)
rng = np.random.default_rng(22)
obs = torch.randn(STEPS, ENVS, OBS)
done = (torch.rand(STEPS, ENVS) < 0.15).float()
returns = obs[..., 0] + 0.5 * obs[..., 1]
b_obs, b_done, b_ret = obs.reshape(-1, OBS), done.reshape(-1), returns.reshape(-1)
h0, c0 = torch.zeros(1, ENVS, 16), torch.zeros(1, ENVS, 16)
slots = np.arange(STEPS * ENVS).reshape(STEPS, ENVS)
critic = Critic()
opt = torch.optim.Adam(critic.parameters(), lr=0.01)
for epoch in range(2):
    for envs in rng.permutation(ENVS).reshape(2, -1):
        idx = slots[:, envs].ravel()
        value = critic(b_obs[idx], (h0[:, envs], c0[:, envs]), b_done[idx])
        loss = 0.5 * ((value - b_ret[idx]) ** 2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(epoch, f"{loss.item():.4f}")
