import torch
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(21)
clock = torch.linspace(0, 6.28, 40)
runs = [(torch.stack([torch.sin((2 + i % 3) * clock), torch.cos(5 * clock)]) + 0.3 * torch.randn(2, 40), i % 3) for i in range(28)]


class CRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(2, 12, 5, padding=2), nn.ReLU(), nn.MaxPool1d(4))
        self.gru = nn.GRU(12, 18, batch_first=True)
        self.fault = nn.Linear(18, 3)

    def forward(self, wave):
        z = self.front(wave)
        z = z.permute(0, 2, 1)
        _, h = self.gru(z)
        return self.fault(h[-1])


model = CRNN()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
total = 0.0
for wave, fault in DataLoader(runs, batch_size=7, shuffle=True):
    loss = nn.functional.cross_entropy(model(wave), fault)
    opt.zero_grad()
    loss.backward()
    opt.step()
    total += loss.item()
print("epoch loss", total / 4)
