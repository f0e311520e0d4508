import random

import numpy as np
import torch
from torch import nn
import torch.nn.functional as F


class QNet(nn.Module):
    def __init__(self, n_obs, n_act):
        super().__init__()
        self.pre = nn.Linear(n_obs, 16)
        self.memory = nn.GRU(16, 16)
        self.q = nn.Linear(16, n_act)

    def forward(self, obs):
        z, _ = self.memory(self.pre(obs).relu())
        return self.q(z)


def play(steps=11):
    obs = np.cumsum(rng.normal(size=(steps + 1, 4)), axis=0).astype("float32")
    act = rng.integers(3, size=steps)
    return obs, act, (obs[1:, 0] > 0).astype("float32")


torch.manual_seed(61)
random.seed(0)
rng = np.random.default_rng(0)
replay = [play() for _ in range(20)]
net = QNet(4, 3)
optim = torch.optim.RMSprop(net.parameters(), lr=1e-3)

for update in range(4):
    obs, act, rew = (torch.from_numpy(np.stack(p)) for p in zip(*random.sample(replay, 6)))
    q = net(obs)
    taken = q[:, :-1].gather(2, act.unsqueeze(2)).squeeze(2)
    target = rew + 0.95 * q[:, 1:].max(2).values.detach()
    loss = F.smooth_l1_loss(taken, target)
    loss.backward()
    optim.step()
    optim.zero_grad()
    print("train loss: %.3f" % loss.item())
