import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class SpamFilter(nn.Module):
    def __init__(self, vocab_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, 14)
        self.lstm = nn.LSTM(14, 10, batch_first=True)
        self.fc = nn.Linear(10, 2)

    def forward(self, ids):
        x = self.embedding(ids).mean(dim=1)
        x, _ = self.lstm(x)
        return self.fc(x)


def fit(model, loader):
    opt = torch.optim.Adam(model.parameters(), lr=0.01)
    for ids, is_spam in loader:
        loss = F.cross_entropy(model(ids), is_spam)
        opt.zero_grad()
        loss.backward()
        opt.step()
        yield loss.item()


torch.manual_seed(30)
messages = torch.randint(80, (48, 11))
spam = (messages < 4).any(1).long()
loader = DataLoader(TensorDataset(messages, spam), batch_size=12, shuffle=True)
print([round(v, 4) for v in fit(SpamFilter(80), loader)])
