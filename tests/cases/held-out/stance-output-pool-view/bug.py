import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Stance(nn.Module):
    def __init__(self, hidden=13):
        super().__init__()
        self.hidden = hidden
        self.lookup = nn.Embedding(66, 10)
        self.lstm = nn.LSTM(10, hidden)
        self.label = nn.Linear(hidden, 3)

    def forward(self, tweets):
        out, _ = self.lstm(self.lookup(tweets).permute(1, 0, 2))
        out = out.reshape(tweets.size(0), self.hidden, -1)
        pooled = F.max_pool1d(out, out.size(2)).squeeze(2)
        return self.label(pooled)


torch.manual_seed(44)
tweets = torch.randint(66, (32, 11))
model = Stance()
opt = torch.optim.Adam(model.parameters(), 0.01)

for x, y in DataLoader(TensorDataset(tweets, tweets[:, 2] % 3), batch_size=8):
    loss = F.cross_entropy(model(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
