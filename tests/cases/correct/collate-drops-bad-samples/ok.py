import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
np.random.seed(0)
samples = [None if i % 8 == 3 else (np.random.randn(8, 3).astype("float32"), i % 2) for i in range(16)]


def collate(batch):
    xs, ys = zip(*(sample for sample in batch if sample is not None))
    return torch.from_numpy(np.stack(xs, axis=1)), torch.tensor(ys).float().unsqueeze(1)


gru, head = nn.GRU(3, 4), nn.Linear(4, 1)
for x, y in DataLoader(samples, batch_size=8, collate_fn=collate, shuffle=True):
    loss = F.binary_cross_entropy_with_logits(head(gru(x)[0][-1]), y)
    loss.backward()
    print(loss.item())
