import torch
from torch import nn


class EchoCanceller(nn.Module):
    def __init__(self, bins=9, hidden=12, layers=3):
        super().__init__()
        self.gru = nn.GRU(bins, hidden, layers, batch_first=True)
        self.mask = nn.Linear(hidden, bins)

    def initial_state(self, batch_size):
        return torch.zeros(batch_size, self.gru.num_layers, self.gru.hidden_size)

    def forward(self, spec, state):
        y, h = self.gru(spec, state.transpose(0, 1).contiguous())
        return spec * self.mask(y).sigmoid(), h.transpose(0, 1)


torch.manual_seed(122)
near = torch.rand(3, 40, 9)
mic = near + 0.4 * near.roll(2, dims=1)
aec = EchoCanceller()
opt = torch.optim.Adam(aec.parameters(), lr=0.01)
state = aec.initial_state(len(mic))
for x, y in zip(mic.chunk(5, dim=1), near.chunk(5, dim=1)):
    cleaned, state = aec(x, state.detach())
    loss = nn.functional.mse_loss(cleaned, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
