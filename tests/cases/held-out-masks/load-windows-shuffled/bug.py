import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

np.random.seed(14)
torch.manual_seed(14)
load = (np.sin(np.arange(400) / 5) + 0.1 * np.random.randn(400)).astype(np.float32)
starts = range(0, 360, 9)
X = torch.tensor(np.stack([load[s:s + 12] for s in starts])).unsqueeze(-1)
Y = torch.tensor(np.stack([load[s + 12:s + 13] for s in starts]))


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 14, batch_first=True)
        self.fc = nn.Linear(14, 1)
        self.hidden = None

    def reset(self):
        self.hidden = None

    def forward(self, x):
        out, (h, c) = self.lstm(x, self.hidden)
        self.hidden = (h.detach(), c.detach())
        return self.fc(out[:, -1])


model = Forecaster()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
loader = DataLoader(TensorDataset(X, Y), batch_size=8, shuffle=True)
for epoch in range(2):
    model.reset()
    for xb, yb in loader:
        loss = nn.functional.mse_loss(model(xb), yb)
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(f"epoch {epoch} mse {loss.item():.6f}")
