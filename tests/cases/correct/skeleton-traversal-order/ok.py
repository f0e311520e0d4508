import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
joints = torch.randn(6, 10, 3)  # joints, frames, xyz
traversal = [0, 1, 2, 1, 0, 3, 4, 3, 0, 5]
lstm = nn.LSTM(3, 8)
out, _ = lstm(joints[traversal])
loss = F.mse_loss(out[-1], torch.randn(10, 8))
loss.backward()
print(loss.item())
