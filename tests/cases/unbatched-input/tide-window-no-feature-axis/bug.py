import torch
import torch.nn as nn
from torch.utils.data import DataLoader, Dataset

WINDOW = 12


class TideWindows(Dataset):
    def __init__(self, heights):
        self.heights = heights

    def __len__(self):
        return len(self.heights) - WINDOW

    def __getitem__(self, i):
        return self.heights[i:i + WINDOW], self.heights[i + WINDOW]


class TideLSTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(input_size=WINDOW, hidden_size=18, batch_first=True)
        self.out = nn.Linear(18, 1)

    def forward(self, x):
        y, _ = self.lstm(x)
        return self.out(y).flatten()


torch.manual_seed(109)
hours = torch.arange(92.0)
gauge = torch.sin(hours / 2) + 0.3 * torch.sin(hours / 4)
model = TideLSTM()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for past, nxt in DataLoader(TideWindows(gauge), batch_size=20, shuffle=True):
    loss = nn.functional.mse_loss(model(past), nxt)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"rmse {loss.sqrt().item():.4f}")
