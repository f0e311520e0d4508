import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
data = np.sin(np.linspace(0, 3, 20))
data.resize((20, 1))
rnn = nn.RNN(1, 6, batch_first=True)
loss = rnn(torch.Tensor(data).unsqueeze(0))[0].mean()
loss.backward()
print(round(loss.item(), 4))
