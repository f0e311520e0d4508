import torch
import torch.nn as nn
import torch.nn.functional as F


class JumpNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
        self.lstm = nn.LSTM(8, 5, bidirectional=True)
        self.att = nn.Linear(10, 1)
        self.cls = nn.Linear(8, 4)

    def forward(self, x, adj):
        depths = []
        for conv in self.convs:
            x = conv(adj @ x).relu()
            depths.append(x)
        xs = torch.stack(depths)
        return self.cls((self.att(self.lstm(xs)[0]).softmax(0) * xs).sum(0))


torch.manual_seed(50)
papers, topic = torch.randn(18, 8), torch.randint(4, (18,))
cites = F.normalize((torch.rand(18, 18) < 0.2) + torch.eye(18), p=1)
net = JumpNet()
opt = torch.optim.Adam(net.parameters(), 0.02)

for epoch in range(4):
    loss = F.cross_entropy(net(papers, cites)[:12], topic[:12])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
