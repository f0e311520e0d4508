import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Glucose(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 10, 2, dropout=0.3, batch_first=True)
        self.fc = nn.Linear(10, 1)

    def forward(self, x):
        return self.fc(self.lstm(x)[0][:, -1])[:, 0]


torch.manual_seed(0)
traces = torch.randn(18, 12, 2)
model = Glucose()
opt = torch.optim.Adam(model.parameters(), 0.01)

for x in DataLoader(traces, batch_size=6):
    loss = F.mse_loss(model(x[:, :-1]), x[:, -1, 0])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
with torch.no_grad():
    draws = model(traces[:4, :-1].repeat(11, 1, 1)).view(11, 4)
print([round(v, 3) for v in draws.mean(0).tolist()])
print([round(v, 3) for v in draws.std(0).tolist()])
