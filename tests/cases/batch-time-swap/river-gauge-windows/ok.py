import numpy as np
import torch
import torch.nn as nn

rng = np.random.default_rng(0)
torch.manual_seed(0)
rain = rng.gamma(1.0, 1.0, 200)
temp = np.sin(np.arange(200) / 20)
flow = np.convolve(rain, [0.1, 0.4, 0.3, 0.2])[:200]
table = np.column_stack([rain, temp, flow]).astype("float32")


def draw(count, days=14):
    starts = rng.integers(0, len(table) - days, count)
    past = np.stack([table[s:s + days] for s in starts])
    return torch.from_numpy(past), torch.from_numpy(table[starts + days, 2])


class Runoff(nn.Module):
    def __init__(self, units=20):
        super().__init__()
        self.lstm = nn.LSTM(input_size=3, hidden_size=units, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(units, 1))

    def forward(self, x):
        states = self.lstm(x)[0]
        return self.head(states[:, -1, :]).flatten()


model = Runoff()
optimizer = torch.optim.RMSprop(model.parameters(), lr=3e-3)
for it in range(5):
    x, y = draw(24)
    err = (model(x) - y).pow(2).mean()
    optimizer.zero_grad()
    err.backward()
    optimizer.step()
    print(f"iter {it} mse {err.item():.4f}")
