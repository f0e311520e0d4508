import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(90)
lengths = [25, 25, 19, 13, 7]
machines = [torch.randn(n, 3).cumsum(0) * 0.2 for n in lengths]


class Monitor(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 10, num_layers=2, batch_first=True)
        self.next = nn.Linear(10, 3)
        self.carry = None

    def forward(self, x):
        if self.carry is not None:
            self.carry = tuple(s.data[:, :len(x)].contiguous() for s in self.carry)
        y, self.carry = self.lstm(x, self.carry)
        return self.next(y)


monitor = Monitor()
opt = torch.optim.Adam(monitor.parameters(), 0.01)
for t in range(0, 24, 6):
    chunk = torch.stack([m[t:t + 7] for m in machines if len(m) >= t + 7])
    loss = F.mse_loss(monitor(chunk[:, :-1]), chunk[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(len(chunk), f"{loss.item():.4f}")
