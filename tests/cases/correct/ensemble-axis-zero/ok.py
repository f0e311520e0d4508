import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Member(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn = kind(2, 8, batch_first=True)
        self.fc = nn.Linear(8, 1)

    def forward(self, x):
        return self.fc(self.rnn(x)[0].transpose(0, 1)[-1])


torch.manual_seed(86)
members = nn.ModuleList(Member(k) for k in (nn.RNN, nn.GRU, nn.LSTM))
trust = nn.Parameter(torch.zeros(3, 1, 1))
opt = torch.optim.Adam([trust, *members.parameters()], 0.02)
wind = torch.randn(12, 9, 2)
for x, y in DataLoader(TensorDataset(wind[:, :-1], wind[:, -1, :1]), batch_size=3):
    votes = torch.stack([m(x) for m in members])
    blend = (trust.softmax(0) * votes).sum(0)
    loss = (votes - y).square().mean() + (blend - y).square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f} spread {votes.std(0).mean().item():.4f}")
