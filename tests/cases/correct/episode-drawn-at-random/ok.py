import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
gru = nn.GRU(5, 4)
pool, answers = torch.randn(30, 5), torch.randn(30, 4)
episode = torch.randperm(30)[:8]
for x in (pool[episode], pool[episode].unsqueeze(1)):
    print(F.mse_loss(gru(x)[0].reshape(8, 4), answers[episode]).item())
