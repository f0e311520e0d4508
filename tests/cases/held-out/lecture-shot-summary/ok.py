import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Highlights(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(10, 8, bidirectional=True)
        self.importance = nn.Linear(16, 1)
        self.subject = nn.Linear(16, 3)

    def forward(self, shots):
        h, _ = self.lstm(shots)
        weights = torch.softmax(self.importance(h), dim=0)
        return self.subject((weights * h).sum(0, keepdim=True))


torch.manual_seed(56)
lectures = [(torch.randn(n, 10), n % 3) for n in (9, 14, 11, 16, 7)]
model = Highlights()
opt = torch.optim.Adam(model.parameters(), 0.01)

for shots, subject in DataLoader(lectures, batch_size=1, shuffle=True):
    loss = F.cross_entropy(model(shots.squeeze(0)), subject)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
