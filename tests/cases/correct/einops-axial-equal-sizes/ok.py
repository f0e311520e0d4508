import torch
import torch.nn.functional as F
from torch import nn
from einops import rearrange
from torch.utils.data import DataLoader

torch.manual_seed(0)
temporal, spatial = nn.GRU(3, 3), nn.GRU(3, 3, batch_first=True)
for x in DataLoader(torch.randn(8, 4, 4, 3), batch_size=4, shuffle=True):
    h, _ = temporal(rearrange(x, "b t n d -> t (b n) d"))
    h, _ = spatial(rearrange(h, "t (b n) d -> (b t) n d", b=4))
    loss = F.mse_loss(rearrange(h, "(b t) n d -> b t n d", b=4), x)
    loss.backward()
    print(loss.item())
