import torch
import torch.nn as nn
import torch.nn.functional as F

EPISODES, STEPS, AGENTS, OBS, ACTS = 4, 7, 3, 5, 4


class Soldier(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(OBS, 12)
        self.rnn = nn.GRUCell(12, 12)
        self.fc2 = nn.Linear(12, ACTS)

    def forward(self, obs, hidden):
        h = self.rnn(F.relu(self.fc1(obs.reshape(-1, OBS))), hidden.reshape(-1, 12))
        return self.fc2(h).view(-1, AGENTS, ACTS), h.view(-1, AGENTS, 12)


torch.manual_seed(205)
agent = Soldier()
opt = torch.optim.RMSprop(agent.parameters(), lr=1e-3)
for it in range(4):
    obs = torch.randn(EPISODES, STEPS, AGENTS, OBS)
    actions = torch.randint(ACTS, (EPISODES, STEPS, AGENTS, 1))
    reward = obs[..., 0].mean(2)
    hidden, qs = torch.zeros(1, 12).expand(EPISODES, AGENTS, -1), []
    for t in range(STEPS):
        q, hidden = agent(obs[:, t], hidden)
        qs.append(q)
    qs = torch.stack(qs, dim=1)
    team = qs.gather(3, actions).squeeze(3).sum(2)
    target = reward[:, :-1] + 0.9 * qs[:, 1:].detach().amax(3).sum(2)
    loss = (team[:, :-1] - target).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(it, f"{loss.item():.4f}")
