import torch
from torch import nn

torch.manual_seed(0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(3, 4), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.gru(x)[0][-1])


traced = torch.fx.symbolic_trace(Model())
print(traced(torch.randn(5, 2, 3)).sum().item())
