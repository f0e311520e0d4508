import torch
import torch.nn.functional as F
from torch import nn


def problems(n, length=10):
    digits = torch.randint(0, 10, (n, length))
    return digits, digits.sort(dim=1).values


class Sorter(nn.Module):
    def __init__(self, hidden=24):
        super().__init__()
        self.read = nn.LSTM(10, hidden, batch_first=True)
        self.write = nn.LSTM(hidden, hidden, batch_first=True)
        self.digit = nn.Linear(hidden, 10)

    def forward(self, digits):
        _, (h, _) = self.read(F.one_hot(digits, 10).float())
        out, _ = self.write(h[0].unsqueeze(1).expand(-1, digits.size(1), -1))
        return self.digit(out)


torch.manual_seed(116)
sorter = Sorter()
criterion = nn.CrossEntropyLoss()
opt = torch.optim.Adam(sorter.parameters(), lr=0.01)
for it in range(5):
    x, y = problems(16)
    logits = sorter(x)
    loss = criterion(logits, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(it, f"{loss.item():.4f}", (logits.argmax(-1) == y).sum().item())
