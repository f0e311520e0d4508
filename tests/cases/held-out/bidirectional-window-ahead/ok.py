import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Pollen(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(1, 7, 2, batch_first=True, bidirectional=True)
        self.h0 = nn.Parameter(torch.zeros(4, 1, 7))
        self.out = nn.Linear(14, 1)

    def forward(self, x):
        _, h = self.gru(x, self.h0.repeat(1, len(x), 1))
        top = h.view(2, 2, len(x), 7)[-1]
        return self.out(torch.cat(tuple(top), dim=-1))


torch.manual_seed(44)
counts = torch.sin(torch.arange(28.0) / 3).unsqueeze(1)
days = [(counts[i - 10:i], counts[i]) for i in range(10, 28)]
model = Pollen()
opt = torch.optim.Adam(model.parameters(), 0.01)

for window, tomorrow in DataLoader(days, batch_size=4, shuffle=True):
    loss = F.huber_loss(model(window), tomorrow)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
