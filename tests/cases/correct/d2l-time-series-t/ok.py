import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
T, tau = 40, 4
x = torch.sin(0.1 * torch.arange(T))
features = torch.zeros((T - 4, tau))
for i in range(tau):
    features[:, i] = x[i : T - tau + i]
rnn, head = nn.RNN(1, 8, batch_first=True), nn.Linear(8, 1)
loss = F.mse_loss(head(rnn(features.unsqueeze(-1))[0][:, -1]), x[tau:].unsqueeze(-1))
loss.backward()
print(loss.item())
