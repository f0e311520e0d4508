import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

BATCH = 8


class SpamFilter(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(50, 9)
        self.lstm = nn.LSTM(9, 12, 2, batch_first=True)
        self.fc = nn.Linear(12, 2)

    def blank(self, n):
        return torch.zeros(2, n, 12), torch.zeros(2, n, 12)

    def forward(self, sms, state):
        out, _ = self.lstm(self.emb(sms), state)
        return self.fc(out[:, -1])


torch.manual_seed(0)
texts = torch.randint(0, 50, (29, 10))
net = SpamFilter()
opt = torch.optim.Adam(net.parameters())
for sms, spam in DataLoader(TensorDataset(texts, texts[:, -1] % 2), batch_size=BATCH):
    loss = F.cross_entropy(net(sms, net.blank(BATCH)), spam)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
