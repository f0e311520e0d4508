import torch
from torch import nn

torch.manual_seed(0)
from torch.utils._python_dispatch import TorchDispatchMode


class Count(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.total += 1
        return func(*args, **(kwargs or {}))


gru, x = nn.GRU(3, 4), torch.randn(5, 2, 3)
with Count() as count:
    gru(x)
print(count.total)
