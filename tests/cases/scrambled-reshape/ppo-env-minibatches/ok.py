import torch
from torch import nn

torch.manual_seed(2)
STEPS, ENVS, OBS = 10, 6, 4
core = nn.GRU(OBS, 16)
actor = nn.Linear(16, 3)
opt = torch.optim.Adam([*core.parameters(), *actor.parameters()], lr=3e-3)

obs, acts, logps = torch.zeros(STEPS, ENVS, OBS), torch.zeros(STEPS, ENVS), torch.zeros(STEPS, ENVS)
position, memory = torch.randn(ENVS, OBS), torch.zeros(1, ENVS, 16)
with torch.no_grad():
    for t in range(STEPS):
        feat, memory = core(position[None], memory)
        pi = torch.distributions.Categorical(logits=actor(feat[0]))
        a = pi.sample()
        obs[t], acts[t], logps[t] = position, a, pi.log_prob(a)
        position = 0.9 * position + 0.2 * (a[:, None] - 1)
adv = -obs.abs().sum(-1)
adv = (adv - adv.mean()) / adv.std()


def gather(buffer, envs):
    return torch.stack([buffer[:, e] for e in envs], 1).flatten(0, 1)


for epoch in range(2):
    for envs in torch.randperm(ENVS).view(2, 3).tolist():
        o, a, old, gain = (gather(b, envs) for b in (obs, acts, logps, adv))
        feat, _ = core(o.view(STEPS, len(envs), OBS))
        pi = torch.distributions.Categorical(logits=actor(feat.flatten(0, 1)))
        ratio = (pi.log_prob(a) - old).exp()
        loss = -torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(epoch, f"{loss.item():.4f} ratio {ratio.mean().item():.4f}")
