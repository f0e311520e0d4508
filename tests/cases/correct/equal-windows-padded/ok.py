import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset


class Windows(Dataset):
    def __init__(self, table, width):
        self.parts = [table[i : i + width] for i in range(len(table) - width + 1)]
    def __len__(self):
        return len(self.parts)
    def __getitem__(self, i):
        return torch.tensor(self.parts[i], dtype=torch.float32), torch.tensor(i % 2)


def collate(batch):
    rows, labels = zip(*batch)
    return pad_sequence(rows, batch_first=True), torch.stack(labels)

lstm, head = nn.LSTM(3, 8, batch_first=True), nn.Linear(8, 2)
for x, y in DataLoader(Windows(np.gradient(torch.randn(40, 3).numpy(), axis=0), 6), batch_size=5, shuffle=True, collate_fn=collate):
    nn.functional.cross_entropy(head(lstm(x)[0][:, -1]), y).backward()
