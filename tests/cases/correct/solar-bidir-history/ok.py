import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset


class Windows(Dataset):
    def __init__(self, series, span):
        self.series, self.span = series, span

    def __len__(self):
        return len(self.series) - 2 * self.span + 1

    def __getitem__(self, i):
        cut = i + self.span
        return self.series[i:cut], self.series[cut:cut + self.span]


class DayAhead(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(1, 10, batch_first=True, bidirectional=True)
        self.power = nn.Linear(20, 1)

    def forward(self, today):
        return self.power(self.rnn(today)[0])


torch.manual_seed(124)
output = (torch.sin(torch.arange(63) * torch.pi / 6).clamp(min=0) * (0.7 + 0.3 * torch.rand(63))).unsqueeze(1)
model = DayAhead()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for today, tomorrow in DataLoader(Windows(output, 12), batch_size=10):
    loss = nn.functional.mse_loss(model(today), tomorrow)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
