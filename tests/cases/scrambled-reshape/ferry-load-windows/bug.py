import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

LOOKBACK, BATCH = 18, 10
np.random.seed(5)
torch.manual_seed(5)

hours = np.arange(70)
table = np.column_stack([np.sin(hours / 4) + 0.1 * np.random.randn(70), np.cos(hours / 12)])
X = np.array([table[i:i + LOOKBACK] for i in range(50)], dtype=np.float32)
Y = np.array([table[i + LOOKBACK, :1] for i in range(50)], dtype=np.float32)


class LoadModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 24)
        self.linear = nn.Linear(24, 1)

    def forward(self, window):
        out, _ = self.lstm(window.view(LOOKBACK, len(window), -1))
        return self.linear(out[-1])


model = LoadModel()
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
for k in range(0, len(X), BATCH):
    xb, yb = torch.from_numpy(X[k:k + BATCH]), torch.from_numpy(Y[k:k + BATCH])
    loss = F.mse_loss(model(xb), yb)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print("MSE:", round(loss.item(), 5))
