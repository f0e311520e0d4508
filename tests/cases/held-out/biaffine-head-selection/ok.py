import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Parser(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(48, 9)
        self.lstm = nn.LSTM(9, 8, batch_first=True, bidirectional=True)
        self.dep = nn.Linear(16, 10)
        self.head = nn.Linear(16, 10)

    def forward(self, words):
        x, _ = self.lstm(self.emb(words))
        return torch.einsum("bdk,bhk->bdh", self.dep(x), self.head(x))


torch.manual_seed(88)
sentences = torch.randint(48, (24, 8))
heads = (torch.rand(24, 8) * torch.arange(8)).long()
parser = Parser()
opt = torch.optim.Adam(parser.parameters(), 0.01)

for words, gold in DataLoader(TensorDataset(sentences, heads), batch_size=8):
    loss = F.cross_entropy(parser(words).transpose(1, 2), gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
