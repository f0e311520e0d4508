import torch
import torch.nn as nn
import torch.nn.functional as F


class Pointer(nn.Module):
    def __init__(self, d=12):
        super().__init__()
        self.inp = nn.Linear(1, d)
        self.enc = nn.LSTM(d, d, batch_first=True)
        self.dec = nn.LSTM(d, d, batch_first=True)

    def forward(self, numbers, order):
        x = self.inp(numbers[..., None])
        keys, state = self.enc(x)
        chosen = x.gather(1, order[..., None].expand_as(x))
        queries, _ = self.dec(F.pad(chosen[:, :-1], (0, 0, 1, 0)), state)
        return torch.bmm(keys, queries.transpose(1, 2))


torch.manual_seed(17)
ptr = Pointer()
opt = torch.optim.Adam(ptr.parameters(), 0.02)
for _ in range(4):
    numbers = torch.rand(9, 6)
    order = numbers.argsort(1)
    loss = F.cross_entropy(ptr(numbers, order), order)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
