import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

np.random.seed(40)
torch.manual_seed(40)
FURNACES, WINDOW = 4, 10
logs = np.cumsum(0.1 * np.random.randn(FURNACES, 51, 3), axis=1).astype("float32")


class Interleaved(Dataset):
    def __len__(self):
        return FURNACES * ((logs.shape[1] - 1) // WINDOW)

    def __getitem__(self, i):
        chunk, furnace = divmod(i, FURNACES)
        part = logs[furnace, chunk * WINDOW:(chunk + 1) * WINDOW + 1]
        return part[:-1], part[1:]


lstm = nn.LSTM(3, 14, batch_first=True)
head = nn.Linear(14, 3)
opt = torch.optim.Adam([*lstm.parameters(), *head.parameters()], lr=0.01)
for epoch in range(2):
    state = None
    for x, y in DataLoader(Interleaved(), batch_size=FURNACES):
        out, state = lstm(x, state)
        state = tuple(s.detach() for s in state)
        loss = nn.functional.l1_loss(head(out), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(f"epoch {epoch} mae {loss.item():.4f}")
