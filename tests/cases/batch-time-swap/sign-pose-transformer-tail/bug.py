import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Signer(nn.Module):
    def __init__(self, joints, glosses, d=12):
        super().__init__()
        self.lift = nn.Linear(joints * 2, d)
        self.attn = nn.MultiheadAttention(d, 2, batch_first=True)
        self.lstm = nn.LSTM(d, d)
        self.gloss = nn.Linear(d, glosses)

    def forward(self, poses):
        x = self.lift(poses.flatten(2))
        x = x + self.attn(x, x, x, need_weights=False)[0]
        x, _ = self.lstm(x)
        return self.gloss(x)


def step(model, opt, poses, glosses):
    loss = F.cross_entropy(model(poses).movedim(-1, 1), glosses)
    opt.zero_grad()
    loss.backward()
    opt.step()
    return loss.item()


torch.manual_seed(104)
poses = torch.randn(20, 15, 7, 2).cumsum(1) / 3
glosses = poses[:, :, :6, 0].argmax(-1)
model = Signer(7, 6)
opt = torch.optim.AdamW(model.parameters(), lr=5e-3)
for batch in DataLoader(TensorDataset(poses, glosses), batch_size=5):
    print(round(step(model, opt, *batch), 4))
