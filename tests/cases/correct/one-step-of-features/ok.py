import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

lstm, head = nn.LSTM(30, 20, 2, batch_first=True), nn.Sequential(nn.Flatten(), nn.Linear(20, 1))
x, y = torch.randn(48, 30), torch.randn(48, 1)
for rows, targets in DataLoader(TensorDataset(x, y), batch_size=12, shuffle=True):
    nn.functional.mse_loss(head(lstm(rows.unsqueeze(1))[0]), targets).backward()
with torch.no_grad():
    print(head(lstm(torch.randn(12, 30).unsqueeze(1))[0]).shape)
