import torch
import torch.nn as nn
import torch.nn.functional as F


class GatedGraph(nn.Module):
    def __init__(self, d, rounds):
        super().__init__()
        self.msg = nn.ModuleList(nn.Linear(d, d) for _ in range(rounds))
        self.update = nn.GRUCell(d, d)
        self.topic = nn.Linear(d, 4)

    def forward(self, h, edges):
        src, dst = edges
        for lin in self.msg:
            inbox = torch.zeros_like(h).index_add(0, dst, lin(h)[src])
            h = self.update(inbox, h)
        return self.topic(h)


torch.manual_seed(2)
papers = torch.randn(30, 8)
cites = torch.randint(30, (2, 80))
topics = papers[:, :4].argmax(1)
train_mask = torch.arange(30) % 3 != 0
gnn = GatedGraph(8, 3)
opt = torch.optim.Adam(gnn.parameters(), lr=0.02)
for epoch in range(4):
    loss = F.cross_entropy(gnn(papers, cites)[train_mask], topics[train_mask])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(epoch, round(loss.item(), 4))
