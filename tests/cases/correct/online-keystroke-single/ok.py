import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class Typist(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 12, batch_first=True)
        self.h0 = nn.Parameter(torch.zeros(1, 12))
        self.c0 = nn.Parameter(torch.zeros(1, 12))
        self.owner = nn.Linear(12, 3)

    def forward(self, timings):
        out, _ = self.lstm(timings, (self.h0, self.c0))
        return self.owner(out[-1])


torch.manual_seed(22)
sessions = [(torch.rand(6 + 2 * i, 3) + i % 3, i % 3) for i in range(6)]
typist = Typist()
opt = torch.optim.SGD(typist.parameters(), lr=0.1)
for timings, user in DataLoader(sessions, shuffle=True):
    loss = F.cross_entropy(typist(timings.squeeze(0)).unsqueeze(0), user)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(timings.size(1), f"{loss.item():.4f}")
