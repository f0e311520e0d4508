import numpy as np
import torch
import torch.nn as nn

np.random.seed(14)
torch.manual_seed(14)
level = np.sin(np.arange(120) / 9) + 0.05 * np.random.randn(120)


def windows(series, look_back):
    xs = [series[i:i + look_back] for i in range(len(series) - look_back)]
    return np.array(xs)[..., None], series[look_back:]


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 12, num_layers=2, batch_first=True)
        self.linear = nn.Linear(12, 1)

    def forward(self, x):
        _, (hn, _) = self.lstm(x)
        return self.linear(hn[-1])


X, Y = (torch.tensor(a, dtype=torch.float32) for a in windows(level, 20))
model = Forecaster()
huber = nn.HuberLoss()
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

for start in range(0, len(X), 25):
    pred = model(X[start:start + 25])
    loss = huber(pred, Y[start:start + 25])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print("loss", format(loss.item(), ".5f"))
