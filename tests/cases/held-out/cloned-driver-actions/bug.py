import torch
from torch import nn
import torch.nn.functional as F


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.core = nn.LSTMCell(4, 12)
        self.pi = nn.Linear(12, 3)

    def forward(self, obs, state):
        state = self.core(obs, state)
        return self.pi(state[0]), state


def expert(obs):
    return obs[:, :3].argmax(1)


torch.manual_seed(22)
n_envs = 5
policy = Policy()
opt = torch.optim.Adam(policy.parameters(), 0.02)

for episode in range(4):
    obs, state, logits, advice = torch.randn(n_envs, 4), None, [], []
    for t in range(9):
        out, state = policy(obs, state)
        logits.append(out)
        advice.append(expert(obs))
        obs = 0.8 * obs + 0.5 * torch.randn_like(obs)
    wanted = torch.stack(advice, dim=1).view(-1)
    loss = F.cross_entropy(torch.stack(logits).view(-1, 3), wanted)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
