import torch
from torch import nn
from torch.utils.data import DataLoader


class Signature(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 7, bidirectional=True)
        self.fc = nn.Linear(14, 6)

    def forward(self, *groups):
        _, h = self.gru(torch.cat(groups, dim=0).transpose(0, 1))
        codes = self.fc(h.permute(1, 0, 2).flatten(1))
        return codes.chunk(len(groups), dim=0)


torch.manual_seed(80)
writers = torch.randn(20, 14, 3).cumsum(1)
net = Signature()
triplet = nn.TripletMarginLoss(margin=1.5)
opt = torch.optim.Adam(net.parameters(), 0.01)

for genuine in DataLoader(writers, batch_size=5, shuffle=True):
    again = genuine + 0.2 * torch.randn_like(genuine)
    loss = triplet(*net(genuine, again, genuine.roll(1, dims=0)))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
