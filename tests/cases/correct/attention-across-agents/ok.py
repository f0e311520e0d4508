import torch
from torch import nn


class AxialBlock(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.over_time = nn.MultiheadAttention(width, 2)
        self.over_agents = nn.MultiheadAttention(width, 2)

    def forward(self, scene):
        A, T, D = scene.shape
        y = scene.transpose(0, 1)
        scene = scene + self.over_time(y, y, y)[0].transpose(0, 1)
        return scene + self.over_agents(scene, scene, scene)[0]


model = AxialBlock()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    nn.functional.mse_loss(model(torch.randn(5, 9, 16)), torch.randn(5, 9, 16)).backward()
    optimizer.step()
