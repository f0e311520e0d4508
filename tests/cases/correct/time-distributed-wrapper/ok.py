import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class TimeDistributed(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        t, n = x.shape[:2]
        return self.inner(x.reshape(t * n, -1)).view(t, n, -1)


class BatchRNN(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.norm = TimeDistributed(nn.BatchNorm1d(size))
        self.rnn = nn.GRU(size, size, bidirectional=True)

    def forward(self, x):
        x, _ = self.rnn(self.norm(x))
        return x.view(x.size(0), x.size(1), 2, -1).sum(2)


torch.manual_seed(77)
net = nn.Sequential(BatchRNN(8), BatchRNN(8), TimeDistributed(nn.Linear(8, 6)), nn.LogSoftmax(-1))
opt = torch.optim.Adam(net.parameters(), 0.01)
for spect, text in DataLoader(TensorDataset(torch.randn(12, 8, 14), torch.randint(1, 6, (12, 3))), 4):
    loss = nn.functional.ctc_loss(net(spect.permute(2, 0, 1)), text, [14] * 4, [3] * 4)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
