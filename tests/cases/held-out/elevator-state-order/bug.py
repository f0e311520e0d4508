import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Waiting(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(3, 11, num_layers=2, batch_first=True)
        self.fc = nn.Linear(11, 1)

    def initial(self, calls):
        return calls.new_zeros(len(calls), self.rnn.num_layers, 11)

    def forward(self, calls):
        out, _ = self.rnn(calls, self.initial(calls))
        return self.fc(out[:, -1])


torch.manual_seed(14)
calls = torch.rand(28, 9, 3)
model = Waiting()
opt = torch.optim.SGD(model.parameters(), 0.1)

for x, wait in DataLoader(TensorDataset(calls, calls[:, -1, :1]), batch_size=7):
    loss = F.mse_loss(model(x), wait)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
