import torch
import torch.nn.functional as F
from torch import nn


class JumpNet(nn.Module):
    def __init__(self, d, depth):
        super().__init__()
        self.convs = nn.ModuleList([nn.Linear(d, d) for _ in range(depth)])
        self.jump = nn.LSTM(d, 6, bidirectional=True)
        self.att = nn.Linear(12, 1)
        self.cls = nn.Linear(d, 3)

    def forward(self, x, adj):
        hops = []
        for conv in self.convs:
            x = torch.relu(adj @ conv(x))
            hops.append(x)
        hops = torch.stack(hops)
        weight = self.att(self.jump(hops)[0]).softmax(dim=0)
        return self.cls((weight * hops).sum(dim=0))


torch.manual_seed(18)
nodes = torch.randn(26, 7)
adj = F.normalize((torch.rand(26, 26) < 0.1).float() + torch.eye(26), p=1, dim=1)
community = nodes[:, :3].argmax(1)
net = JumpNet(7, 4)
opt = torch.optim.Adam(net.parameters(), lr=0.02)
for _ in range(4):
    loss = F.cross_entropy(net(nodes, adj), community)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
