import copy
import random

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

OBS, ACTIONS, WINDOW, GAMMA = 5, 3, 7, 0.95


class QNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(OBS, 16)
        self.memory = nn.LSTM(16, 24)
        self.q = nn.Linear(24, ACTIONS)

    def forward(self, obs):
        z, _ = self.memory(F.relu(self.embed(obs)))
        return self.q(z)


def play_episode(n):
    obs = np.cumsum(np.random.randn(n, OBS), axis=0).astype(np.float32) * 0.2
    act = np.random.randint(ACTIONS, size=n)
    rew = (act == obs[:, :ACTIONS].argmax(1)).astype(np.float32)
    return obs, act, rew


def sample(replay, k):
    windows = []
    for episode in random.sample(replay, k):
        s = random.randrange(len(episode[0]) - WINDOW)
        windows.append([field[s:s + WINDOW] for field in episode])
    return [torch.from_numpy(np.stack(field)) for field in zip(*windows)]


random.seed(1)
np.random.seed(1)
torch.manual_seed(1)
replay = [play_episode(random.randint(15, 30)) for _ in range(20)]
online = QNet()
frozen = copy.deepcopy(online)
opt = torch.optim.RMSprop(online.parameters(), lr=2e-3)

for update in range(5):
    obs, act, rew = sample(replay, 12)
    q = online(obs).gather(2, act.unsqueeze(2)).squeeze(2)
    with torch.no_grad():
        goal = rew[:, :-1] + GAMMA * frozen(obs)[:, 1:].max(2).values
    loss = F.smooth_l1_loss(q[:, :-1], goal)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(update, round(loss.item(), 4))
