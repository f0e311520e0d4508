import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(33)


def reviews(n):
    rows = [torch.randint(1, 40, (int(k),)) for k in torch.randint(3, 14, (n,))]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True), torch.stack([r[0] % 2 for r in rows])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.e = nn.Embedding(40, 10, padding_idx=0)
        self.r = nn.GRU(10, 18, batch_first=True)
        self.u = nn.Parameter(0.3 * torch.randn(18))
        self.o = nn.Linear(18, 2)

    def forward(self, x):
        h, _ = self.r(self.e(x))
        a = F.softmax(h @ self.u, dim=1)
        a = a * x.ne(0)
        a = a / a.sum(1, keepdim=True)
        return self.o(torch.einsum("bt,btd->bd", a, h))


net = Net()
opt = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(5):
    x, y = reviews(7)
    loss = F.cross_entropy(net(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
print(loss.item())
