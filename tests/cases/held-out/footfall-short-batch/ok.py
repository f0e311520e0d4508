import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

BATCH = 8


class Footfall(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 11, batch_first=True)
        self.fc = nn.Linear(11, 1)

    def blank(self, n):
        return torch.zeros(1, n, 11), torch.zeros(1, n, 11)

    def forward(self, x):
        state = self.blank(x.size(0))
        out, _ = self.lstm(x, state)
        return self.fc(out[:, -1])


torch.manual_seed(28)
weeks = torch.rand(29, 7, 3)
model = Footfall()
opt = torch.optim.Adam(model.parameters())

for x, y in DataLoader(TensorDataset(weeks, weeks[:, :, :1].mean(1)), batch_size=BATCH):
    loss = F.mse_loss(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
