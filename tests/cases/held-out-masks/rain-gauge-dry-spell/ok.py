import numpy as np
import torch
import torch.nn as nn

rng = np.random.default_rng(32)
torch.manual_seed(32)
DAYS = 16
rain = rng.exponential(1.0, (40, DAYS)).astype("float32")
for field in rain:
    field[rng.integers(5, DAYS + 1):] = 0.0
moisture = rain @ (0.8 ** np.arange(DAYS)[::-1]).astype("float32")


class Soil(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 12, batch_first=True)
        self.fc = nn.Linear(12, 1)

    def forward(self, mm):
        out, _ = self.lstm(mm.unsqueeze(-1))
        return self.fc(out[:, -1]).squeeze(-1)


net = Soil()
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for i in range(0, 40, 8):
    loss = nn.functional.mse_loss(net(torch.from_numpy(rain[i:i + 8])), torch.from_numpy(moisture[i:i + 8]))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("mse", loss.item())
