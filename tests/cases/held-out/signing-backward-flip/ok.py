import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class TwoWay(nn.Module):
    def __init__(self, joints, width, signs):
        super().__init__()
        self.fwd = nn.GRU(joints, width, batch_first=True)
        self.bwd = nn.GRU(joints, width, batch_first=True)
        self.out = nn.Linear(2 * width, signs)

    def forward(self, pose):
        ahead, _ = self.fwd(pose)
        reverse = torch.flip(pose, [1])
        behind, _ = self.bwd(reverse)
        both = torch.cat([ahead[:, -1], behind[:, -1]], dim=1)
        return self.out(both)


torch.manual_seed(63)
signs = torch.randint(5, (24,))
poses = torch.randn(24, 13, 8) + signs.view(-1, 1, 1) / 2
model = TwoWay(8, 10, 5)
opt = torch.optim.Adam(model.parameters(), 0.01)

for pose, sign in DataLoader(TensorDataset(poses, signs), batch_size=6):
    loss = F.cross_entropy(model(pose), sign)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
