from argparse import Namespace

import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

args = Namespace(side=12, hidden=20, layers=2, classes=4, batch_size=10, lr=0.01)


class RowReader(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.lstm = nn.LSTM(args.side, args.hidden, args.layers, batch_first=True)
        self.classifier = nn.Linear(args.hidden, args.classes)

    def forward(self, img):
        out, _ = self.lstm(img.squeeze(1))
        return self.classifier(out[:, -1, :])


def train_epoch(model, loader, optimizer):
    seen = right = 0
    for img, kind in loader:
        scores = model(img)
        loss = nn.functional.cross_entropy(scores, kind)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seen += len(kind)
        right += (scores.argmax(1) == kind).sum().item()
    return loss.item(), right / seen


torch.manual_seed(101)
kinds = torch.randint(args.classes, (36,))
pixels = torch.rand(args.classes, 1, args.side, args.side)[kinds] + 0.1 * torch.randn(36, 1, args.side, args.side)
loader = DataLoader(TensorDataset(pixels, kinds), args.batch_size, shuffle=True)
model = RowReader(args)
optimizer = torch.optim.Adam(model.parameters(), args.lr)
for epoch in range(2):
    print("loss {:.4f} acc {:.2f}".format(*train_epoch(model, loader, optimizer)))
