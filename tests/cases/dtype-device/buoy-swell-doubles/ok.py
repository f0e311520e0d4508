import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


class Swell(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 10, batch_first=True)
        self.height = nn.Linear(10, 2)

    def forward(self, x):
        out, _ = self.lstm(x)
        return self.height(out[:, -1])


np.random.seed(123)
torch.manual_seed(123)
raw = np.random.rand(46, 2).cumsum(0) % 3
scaled = (raw - raw.mean(0)) / raw.std(0)
frames = torch.tensor(np.stack([scaled[i:i + 11] for i in range(36)]), dtype=torch.float32)
model = Swell()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for part in frames.chunk(4):
    loss = F.mse_loss(model(part[:, :-1]), part[:, -1])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
