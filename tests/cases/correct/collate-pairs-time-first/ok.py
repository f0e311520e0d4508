import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
np.random.seed(0)
pairs = [(np.random.randint(9, size=8), np.random.randint(9, size=8)) for _ in range(16)]


def collate(batch):
    return torch.from_numpy(np.stack([a for a, _ in batch] + [b for _, b in batch], axis=1))


embed, gru = nn.Embedding(9, 4), nn.GRU(4, 6)
for tokens in DataLoader(pairs, batch_size=8, shuffle=True, collate_fn=collate):
    left, right = gru(embed(tokens))[1][-1].chunk(2)
    loss = F.cross_entropy(left @ right.t(), torch.arange(len(left)))
    loss.backward()
    print(loss.item())
