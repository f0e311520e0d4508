import random

import torch
import torch.nn.functional as F
from torch import nn

WINDOW = 10
BATCH = 10


class LogClassifier(nn.Module):
    def __init__(self, templates):
        super().__init__()
        self.embedding = nn.Embedding(templates, 6)
        self.lstm = nn.LSTM(6, 14)
        self.fc = nn.Linear(14, 2)

    def forward(self, keys):
        embedded = self.embedding(keys).permute(1, 0, 2)
        outputs, _ = self.lstm(embedded)
        pooled, _ = torch.max(outputs, 1)
        return self.fc(pooled)


random.seed(111)
torch.manual_seed(111)
sessions = [[random.randrange(22) for _ in range(WINDOW)] for _ in range(40)]
crashed = [int(0 in s) for s in sessions]
clf = LogClassifier(22)
opt = torch.optim.Adam(clf.parameters(), lr=0.01)
for lo in range(0, len(sessions), BATCH):
    keys = torch.LongTensor(sessions[lo:lo + BATCH])
    labels = torch.LongTensor(crashed[lo:lo + BATCH])
    loss = F.cross_entropy(clf(keys), labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 4))
