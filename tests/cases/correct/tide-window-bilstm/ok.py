import torch
import torch.nn as nn
import torch.nn.functional as F


class Tide(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(1, 10, bidirectional=True, batch_first=True)
        self.fc = nn.Linear(20, 1)

    def forward(self, x):
        out, _ = self.rnn(x)
        return self.fc(torch.cat((out[:, -1, :10], out[:, 0, 10:]), dim=1))


torch.manual_seed(17)
t = torch.arange(61.0)
level = torch.sin(t / 2) + 0.3 * torch.sin(t / 7)
windows = level.unfold(0, 13, 1).unsqueeze(-1)
model = Tide()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for chunk in windows.split(12):
    loss = F.mse_loss(model(chunk[:, :-1]), chunk[:, -1])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(chunk.size(0), round(loss.item(), 4))
