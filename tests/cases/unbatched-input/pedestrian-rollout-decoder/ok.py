import torch
from torch import nn


class Walker(nn.Module):
    def __init__(self):
        super().__init__()
        self.observe = nn.GRU(2, 10, batch_first=True)
        self.imagine = nn.GRU(12, 10, batch_first=True)
        self.step = nn.Linear(10, 2)

    def forward(self, track, horizon):
        intent = self.observe(track)[0][:, -1]
        pos, state, path = track[:, -1], None, []
        for _ in range(horizon):
            inp = torch.cat([pos, intent], dim=-1)
            out, state = self.imagine(inp.unsqueeze(1), state)
            pos = pos + self.step(out.squeeze(1))
            path.append(pos)
        return torch.stack(path, dim=1)


torch.manual_seed(52)
walker = Walker()
opt = torch.optim.Adam(walker.parameters(), 0.01)
for _ in range(4):
    tracks = (0.3 * torch.randn(6, 1, 2) + 0.05 * torch.randn(6, 12, 2)).cumsum(1)
    ade = (walker(tracks[:, :8], 4) - tracks[:, 8:]).norm(dim=-1).mean()
    opt.zero_grad()
    ade.backward()
    opt.step()
    print(f"ADE {ade.item():.4f}")
