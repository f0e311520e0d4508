import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

CONFIG = {"input_size": 3, "hidden_size": 18, "num_layers": 2, "batch_first": True}


def make_windows(table, span):
    x = np.stack([table[i:i + span] for i in range(len(table) - span)])
    return x, table[span:, 0]


class Rates(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.rnn = nn.LSTM(**cfg)
        self.fc = nn.Linear(cfg["hidden_size"], 1)

    def forward(self, x):
        out, _ = self.rnn(x)
        return self.fc(out[:, -1, :]).squeeze(-1)


torch.manual_seed(65)
rng = np.random.RandomState(4)
X, y = make_windows(rng.randn(60, 3).cumsum(0) / 5, 14)
model = Rates(CONFIG)
opt = torch.optim.Adam(model.parameters(), 0.01)

for idx in np.array_split(rng.permutation(len(X)), 5):
    loss = F.mse_loss(model(torch.FloatTensor(X[idx])), torch.FloatTensor(y[idx]))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
