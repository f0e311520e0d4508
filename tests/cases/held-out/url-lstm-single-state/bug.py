import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Phish(nn.Module):
    def __init__(self, width=10):
        super().__init__()
        self.width = width
        self.chars = nn.Embedding(40, 6)
        self.rnn = nn.LSTM(6, width, batch_first=True)
        self.fc = nn.Linear(width, 1)

    def forward(self, url):
        h0 = torch.zeros(1, url.size(0), self.width)
        out, _ = self.rnn(self.chars(url), h0)
        return self.fc(out[:, -1]).squeeze(1)


torch.manual_seed(85)
urls = torch.randint(40, (24, 17))
model = Phish()
opt = torch.optim.Adam(model.parameters())

for url, bad in DataLoader(TensorDataset(urls, (urls[:, -1] > 19).float()), batch_size=6):
    loss = F.binary_cross_entropy_with_logits(model(url), bad)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
