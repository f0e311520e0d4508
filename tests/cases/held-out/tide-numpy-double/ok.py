import numpy as np
import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class Tides(Dataset):
    def __init__(self):
        t = np.arange(44) / 2
        self.table = np.column_stack([np.sin(t), np.cos(t / 7)]).astype(np.float32)

    def __len__(self):
        return len(self.table) - 12

    def __getitem__(self, i):
        return self.table[i:i + 12], self.table[i + 12, :1]


torch.manual_seed(36)
lstm = nn.LSTM(2, 10, batch_first=True)
head = nn.Linear(10, 1)
opt = torch.optim.Adam([*lstm.parameters(), *head.parameters()])

for past, height in DataLoader(Tides(), batch_size=8):
    out, _ = lstm(past)
    loss = F.mse_loss(head(out[:, -1]), height)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
