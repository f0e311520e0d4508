import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
np.random.seed(0)
images, labels = np.random.rand(4, 16).astype("float32"), torch.randint(3, (4,))
permutation = torch.randperm(16)
rnn, head = nn.RNN(1, 8), nn.Linear(8, 3)
pixels = torch.from_numpy(images).t().unsqueeze(-1)  # pixels, images, 1
out, _ = rnn(pixels[permutation])
loss = F.cross_entropy(head(out[-1]), labels)
loss.backward()
print(loss.item())
