import numpy as np
import torch
import torch.nn as nn

torch.manual_seed(18)
signal = np.sin(np.arange(60) / 3).astype(np.float32)
X = torch.tensor(np.array([signal[i:i + 10] for i in range(48)])).unsqueeze(2)
Y = torch.tensor(signal[10:58]).unsqueeze(1)


class Forecaster(nn.Module):
    def __init__(self, h=8):
        super().__init__()
        self.h = h
        self.rnn = nn.LSTM(1, h, batch_first=True, bidirectional=True)
        self.fc = nn.Linear(2 * h, 1)

    def forward(self, x):
        out, _ = self.rnn(x)
        return self.fc(torch.cat((out[:, -1, :self.h], out[:, 0, self.h:]), dim=1))


model = Forecaster()
opt = torch.optim.Adam(model.parameters(), 0.02)
for i in range(0, 48, 10):
    loss = nn.MSELoss()(model(X[i:i + 10]), Y[i:i + 10])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
