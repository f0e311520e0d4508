import torch
import torch.nn as nn

EPISODES, HORIZON, AGENTS, OBS, ACTS = 4, 6, 4, 7, 3


class SharedAgent(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(OBS, 12)
        self.rnn = nn.GRUCell(12, 12)
        self.q = nn.Linear(12, ACTS)
        self.h0 = nn.Parameter(torch.zeros(1, 1, 12))

    def forward(self, obs):
        bs = obs.size(0)
        h, qs = self.h0.expand(bs, AGENTS, -1), []
        for t in range(obs.size(1)):
            h = self.rnn(self.fc(obs[:, t].reshape(bs * AGENTS, OBS)).relu(), h.reshape(-1, 12))
            qs.append(self.q(h).view(bs, AGENTS, ACTS))
        return torch.stack(qs, dim=1)


torch.manual_seed(120)
team = SharedAgent()
opt = torch.optim.RMSprop(team.parameters(), lr=1e-3)
for update in range(4):
    obs = torch.randn(EPISODES, HORIZON + 1, AGENTS, OBS)
    acts = torch.randint(ACTS, (EPISODES, HORIZON, AGENTS, 1))
    reward = (acts == 0).float().mean(2)
    q = team(obs)
    joint = q[:, :-1].gather(3, acts).sum(2)
    target = reward + 0.9 * q[:, 1:].detach().amax(3).sum(2, keepdim=True)
    loss = (joint - target).pow(2).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"td {loss.item():.4f}")
