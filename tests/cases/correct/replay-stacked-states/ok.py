import random

import torch
import torch.nn as nn
import torch.nn.functional as F

random.seed(5)
torch.manual_seed(5)
core = nn.GRU(4, 12, num_layers=2, batch_first=True)
q_head = nn.Linear(12, 3)
opt = torch.optim.Adam(list(core.parameters()) + list(q_head.parameters()), 0.01)

replay, state = [], torch.zeros(2, 1, 12)
for _ in range(6):
    segment = torch.randn(9, 4)
    replay.append((segment, torch.randint(0, 3, (9,)), segment[:, 0].abs(), state[:, 0]))
    with torch.no_grad():
        _, state = core(segment[None], state)

for update in range(4):
    obs, act, rew, stored = map(torch.stack, zip(*random.sample(replay, 2)))
    with torch.no_grad():
        _, warm = core(obs[:, :3], stored.transpose(0, 1).contiguous())
    q = q_head(core(obs[:, 3:], warm)[0])
    taken = q[:, :-1].gather(2, act[:, 3:-1, None]).squeeze(2)
    target = rew[:, 3:-1] + 0.9 * q[:, 1:].detach().amax(2)
    loss = F.huber_loss(taken, target)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(update, f"{loss.item():.4f}")
