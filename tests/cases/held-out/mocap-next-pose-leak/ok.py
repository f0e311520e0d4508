import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Motion(nn.Module):
    def __init__(self, dof, width=12):
        super().__init__()
        self.gru = nn.GRU(dof, width, batch_first=True, bidirectional=False)
        self.pose = nn.Linear(width, dof)

    def forward(self, frames):
        out, _ = self.gru(frames)
        return self.pose(out)


def captures(n, frames, dof):
    phase = 6 * torch.rand(n, 1, dof)
    return torch.sin(phase + torch.arange(frames).view(1, -1, 1) / 3)


torch.manual_seed(53)
model = Motion(5)
opt = torch.optim.Adam(model.parameters(), 0.01)

for take in DataLoader(captures(24, 15, 5), batch_size=6):
    current, upcoming = take[:, :-1], take[:, 1:]
    loss = F.mse_loss(model(current), upcoming)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
