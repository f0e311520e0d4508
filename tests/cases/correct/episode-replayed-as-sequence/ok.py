import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru, policy = nn.GRU(3, 8), nn.Linear(8, 2)
states, actions, returns = torch.randn(9, 3), torch.randint(2, (9,)), torch.randn(9)
batch_size = states.size(0)  # transitions in this episode, in order
out, _ = gru(states)
loss = (F.cross_entropy(policy(out), actions, reduction="none") * returns).sum() / batch_size
loss.backward()
print(loss.item())
