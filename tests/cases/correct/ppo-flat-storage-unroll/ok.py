import torch
from torch import nn

T, N = 8, 8


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(5, 12)
        self.gru = nn.GRU(12, 12)
        self.value = nn.Linear(12, 1)

    def forward(self, flat_obs, h, flat_done):
        envs = h.size(1)
        feats = self.body(flat_obs).relu().view(-1, envs, 12)
        outs = []
        for x, d in zip(feats, flat_done.view(-1, envs)):
            y, h = self.gru(x.unsqueeze(0), (1 - d).view(1, -1, 1) * h)
            outs.append(y)
        return self.value(torch.cat(outs).flatten(0, 1)).view(-1)


torch.manual_seed(5)
agent = Agent()
opt = torch.optim.Adam(agent.parameters(), lr=3e-3)
obs = torch.randn(T, N, 5).cumsum(0)
dones = (torch.rand(T, N) < 0.1).float()
b_obs, b_done, b_ret = obs.reshape(-1, 5), dones.reshape(-1), obs[..., 0].reshape(-1)
grid = torch.arange(T * N).view(T, N)
start = torch.zeros(1, N, 12)
for epoch in range(2):
    for env_ids in torch.randperm(N).split(4):
        idx = grid[:, env_ids].flatten()
        loss = 0.5 * ((agent(b_obs[idx], start[:, env_ids], b_done[idx]) - b_ret[idx]) ** 2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(f"{loss.item():.4f}")
