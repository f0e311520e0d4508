import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


def minibatches(series, width, size, rng):
    starts = rng.permutation(len(series) - width)
    for i in range(0, len(starts), size):
        picked = starts[i:i + size]
        x = np.stack([series[s:s + width] for s in picked])
        yield torch.FloatTensor(x), torch.FloatTensor(series[picked + width, :1])


class Glucose(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(input_size=3, hidden_size=16)
        self.dense = nn.Linear(16, 1)

    def forward(self, x):
        x = x.permute(1, 0, 2)
        hs, _ = self.lstm(x)
        return self.dense(hs[-1])


rng = np.random.default_rng(103)
torch.manual_seed(103)
cgm = rng.normal(0, 0.2, (64, 3)).cumsum(axis=0)
model = Glucose()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for x, y in minibatches(cgm, 12, 14, rng):
    mae = F.l1_loss(model(x), y)
    opt.zero_grad()
    mae.backward()
    opt.step()
    print(f"mae {mae.item():.4f}")
