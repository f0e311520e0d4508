import torch
from torch import nn
from torch.distributions import Categorical

n_envs, n_steps, n_layers, width = 6, 9, 2, 12
torch.manual_seed(5)
core = nn.GRU(4, width, n_layers)
pi = nn.Linear(width, 3)
opt = torch.optim.Adam([*core.parameters(), *pi.parameters()], lr=3e-3)


@torch.no_grad()
def collect(obs, h):
    buf = {"obs": [], "act": [], "logp": [], "rew": [], "h": []}
    for _ in range(n_steps):
        buf["h"].append(h.transpose(0, 1))
        y, h = core(obs.unsqueeze(0), h)
        dist = Categorical(logits=pi(y[0]))
        act = dist.sample()
        buf["obs"].append(obs)
        buf["act"].append(act)
        buf["logp"].append(dist.log_prob(act))
        obs = 0.9 * obs + 0.2 * (act[:, None] - 1) + 0.05 * torch.randn(n_envs, 4)
        buf["rew"].append(-obs.pow(2).mean(1))
    return {k: torch.stack(v) for k, v in buf.items()}, obs, h


obs, h = torch.randn(n_envs, 4), torch.zeros(n_layers, n_envs, width)
for it in range(3):
    buf, obs, h = collect(obs, h)
    adv = buf["rew"].flip(0).cumsum(0).flip(0)
    adv = (adv - adv.mean()) / adv.std()
    start = buf["h"][0].transpose(0, 1).contiguous()
    y, _ = core(buf["obs"], start)
    ratio = (Categorical(logits=pi(y)).log_prob(buf["act"]) - buf["logp"]).exp()
    loss = -torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"iter {it} reward {buf['rew'].mean():.4f} max ratio {ratio.max().item():.4f}")
