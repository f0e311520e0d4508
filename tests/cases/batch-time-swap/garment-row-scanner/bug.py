from dataclasses import dataclass

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


@dataclass
class Settings:
    side: int = 10
    hidden: int = 18
    classes: int = 4
    batch: int = 7


class RowScanner(nn.Module):
    def __init__(self, s):
        super().__init__()
        self.rnn = nn.LSTM(s.side, s.hidden, 2)
        self.classifier = nn.Linear(s.side * s.hidden, s.classes)

    def forward(self, img):
        rows, _ = self.rnn(img.squeeze(1))
        return self.classifier(rows.flatten(1))


torch.manual_seed(40)
s = Settings()
pictures = torch.rand(28, 1, s.side, s.side)
kind = pictures[:, 0, :s.classes].sum(-1).argmax(1)
scanner = RowScanner(s)
opt = torch.optim.SGD(scanner.parameters(), 0.1, momentum=0.9)
for img, y in DataLoader(TensorDataset(pictures, kind), s.batch, shuffle=True):
    loss = F.cross_entropy(scanner(img), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("loss: {:.4f}".format(loss.item()))
