import torch
from torch import nn


def make_batch(batch_size, length=10):
    digits = torch.randint(0, 10, (batch_size, length))
    return digits, digits.sort(dim=1).values


class Sorter(nn.Module):
    def __init__(self, width=24):
        super().__init__()
        self.embed = nn.Embedding(10, 8)
        self.read = nn.GRU(8, width, batch_first=True)
        self.write = nn.GRU(width, width, batch_first=True)
        self.digit = nn.Linear(width, 10)

    def forward(self, digits):
        _, h = self.read(self.embed(digits))
        y, _ = self.write(h.transpose(0, 1).expand(-1, digits.size(1), -1), h)
        return self.digit(y)


torch.manual_seed(112)
sorter = Sorter()
criterion = nn.CrossEntropyLoss()
opt = torch.optim.Adam(sorter.parameters(), lr=0.01)
for step in range(5):
    x, y = make_batch(14)
    logits = sorter(x)
    loss = criterion(logits.transpose(1, 2), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, f"{loss.item():.4f}", f"{(logits.argmax(-1) == y).float().mean():.3f}")
