import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(13)
hours = torch.arange(97.0)
readings = torch.stack([torch.sin(hours / 4), torch.cos(hours / 12)], 1)
stream = DataLoader(TensorDataset(readings[:-1], readings[1:, :1]), batch_size=24, shuffle=False)


class Meter(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(2, 10)
        self.kw = nn.Linear(10, 1)

    def forward(self, day, carry):
        out, carry = self.gru(day.unsqueeze(1), carry)
        return self.kw(out.squeeze(1)), carry.detach()


meter, carry = Meter(), None
opt = torch.optim.Adam(meter.parameters(), 0.02)
for day, next_hour in stream:
    pred, carry = meter(day, carry)
    loss = nn.functional.mse_loss(pred, next_hour)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
