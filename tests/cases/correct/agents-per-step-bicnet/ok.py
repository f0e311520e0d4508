import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
obs = torch.randn(10, 3, 4)
T, n_agents, obs_size = obs.shape
across_agents, head = nn.GRU(4, 5, batch_first=True, bidirectional=True), nn.Linear(10, 2)
logits = head(across_agents(obs)[0])
loss = F.cross_entropy(logits.flatten(0, 1), torch.randint(2, (T * n_agents,)))
loss.backward()
print(loss.item())
