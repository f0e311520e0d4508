import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(75)
features = torch.randn(30, 6)
neighbours = torch.randint(0, 30, (30, 5))
community = features[neighbours].mean(1)[:, :3].argmax(1)


class Sage(nn.Module):
    def __init__(self):
        super().__init__()
        self.agg = nn.LSTM(6, 8)
        self.combine = nn.Linear(14, 3)

    def forward(self, nodes):
        around = neighbours[nodes][:, torch.randperm(5)]
        _, (h, _) = self.agg(features[around.t()])
        return self.combine(torch.cat([features[nodes], h.view(len(nodes), -1)], 1))


sage = Sage()
opt = torch.optim.Adam(sage.parameters(), 0.02)
for nodes in torch.utils.data.DataLoader(range(30), batch_size=5, shuffle=True):
    loss = F.cross_entropy(sage(nodes), community[nodes])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
