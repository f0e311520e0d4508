import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class StageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 10)
        self.stage = nn.Linear(10, 1)

    def forward(self, days, state):
        y, state = self.lstm(days, state)
        return self.stage(y), tuple(s.detach() for s in state)


torch.manual_seed(129)
daily = torch.rand(100, 2)
stage = torch.zeros(100, 1)
for day in range(1, 100):
    stage[day] = 0.8 * stage[day - 1] + 0.3 * daily[day, 0] - 0.1 * daily[day, 1]

chunks = DataLoader(TensorDataset(daily, stage), batch_size=30, shuffle=False)
model = StageModel()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for epoch in range(2):
    state = None
    for days, observed in chunks:
        fitted, state = model(days, state)
        loss = nn.functional.mse_loss(fitted, observed)
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(epoch, f"{loss.item():.5f}")
