import torch
from torch import nn

torch.manual_seed(0)
n_components = 1
gru, head = nn.GRU(1, 8, batch_first=True), nn.Linear(8, 3 * n_components)
x = torch.randn(4, 6, 1)
logits, mu, log_sigma = head(gru(x[:, :-1])[0]).chunk(3, -1)
density = torch.distributions.Normal(mu, log_sigma.exp()).log_prob(x[:, 1:]).exp()
nll = -(logits.softmax(-1) * density).sum(-1).log().mean(1)
loss = (nll * torch.rand(4)).mean()
loss.backward()
print(loss.item())
