import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class Strokes(Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, i):
        angle = torch.linspace(0, 3 + i % 4, 15) + 0.3 * i
        xy = torch.stack([angle.cos(), angle.sin()], dim=1)
        return xy, (xy[:, 1] > 0).float()


class PenModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(2, 12)
        self.lift = nn.Linear(12, 1)

    def forward(self, drawings):
        h, trace = None, []
        for point in drawings.unbind(0):
            h = self.cell(point, h)
            trace.append(self.lift(h))
        return torch.stack(trace, 0).squeeze(-1)


torch.manual_seed(1)
pen = PenModel()
opt = torch.optim.AdamW(pen.parameters(), lr=0.02)
for xy, down in DataLoader(Strokes(), batch_size=5):
    loss = F.binary_cross_entropy_with_logits(pen(xy), down)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
