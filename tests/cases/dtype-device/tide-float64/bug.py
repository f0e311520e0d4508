import numpy as np
import torch
import torch.nn as nn

torch.manual_seed(3)
level = np.sin(np.arange(90) * 0.5) + 0.3 * np.sin(np.arange(90) * 0.26)
windows = np.lib.stride_tricks.sliding_window_view(level, 13).copy()
inputs = torch.from_numpy(windows[:, :-1, None])
targets = torch.FloatTensor(windows[:, -1:])


class Tide(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(1, 10, batch_first=True)
        self.out = nn.Linear(10, 1)

    def forward(self, x):
        seq, _ = self.lstm(x)
        return self.out(seq[:, -1])


tide = Tide()
opt = torch.optim.Adam(tide.parameters(), 0.02)
for epoch in range(4):
    loss = nn.functional.l1_loss(tide(inputs), targets)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(epoch, f"{loss.item():.4f}")
