import torch
import torch.nn as nn


class Social(nn.Module):
    def __init__(self, d=12):
        super().__init__()
        self.d = d
        self.cell = nn.GRUCell(2 + d, d)
        self.move = nn.Linear(d, 2)

    def forward(self, tracks):
        h = tracks.new_zeros(tracks.size(1), self.d)
        guesses = []
        for xy in tracks:
            near = torch.softmax(-torch.cdist(xy, xy), dim=1)
            h = self.cell(torch.cat([xy, near @ h], dim=1), h)
            guesses.append(xy + self.move(h))
        return torch.stack(guesses)


torch.manual_seed(15)
model = Social()
opt = torch.optim.RMSprop(model.parameters(), lr=3e-3)
for walkers in (5, 9, 3, 7):
    frames = torch.arange(10.0).view(-1, 1, 1)
    scene = torch.randn(walkers, 2) + 0.2 * frames * torch.randn(walkers, 2)
    ade = (model(scene[:-1]) - scene[1:]).norm(dim=-1).mean()
    opt.zero_grad()
    ade.backward()
    opt.step()
    print(f"{walkers} walkers ADE {ade.item():.4f}")
