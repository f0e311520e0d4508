import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

rs = np.random.RandomState(43)
torch.manual_seed(43)


def sketches(n):
    y = rs.randint(0, 3, n)
    xs = [torch.tensor(rs.randn(rs.randint(3, 14), 2) + c - 1, dtype=torch.float32) for c in y]
    return pad_sequence(xs), np.array([len(x) for x in xs]), torch.from_numpy(y)


class Sketch(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(2, 10, bidirectional=True)
        self.fc = nn.Linear(20, 3)

    def forward(self, x, lens):
        order = np.argsort(-lens)
        idx = torch.from_numpy(order)
        _, (h, _) = self.rnn(pack_padded_sequence(x[:, idx], lens[order].tolist()))
        code = torch.cat([h[0], h[1]], 1)
        back = torch.zeros_like(code)
        back[idx] = code
        return self.fc(back)


net = Sketch()
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for it in range(5):
    x, lens, y = sketches(7)
    loss = nn.functional.cross_entropy(net(x, lens), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(it, loss.item())
