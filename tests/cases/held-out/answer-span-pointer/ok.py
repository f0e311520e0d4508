import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class SpanReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(55, 10)
        self.question = nn.GRU(10, 10, batch_first=True)
        self.passage = nn.LSTM(20, 8, batch_first=True, bidirectional=True)
        self.bounds = nn.Linear(16, 2)

    def forward(self, q, p):
        summary = self.question(self.emb(q))[1].transpose(0, 1).expand(-1, p.size(1), -1)
        return self.bounds(self.passage(torch.cat([self.emb(p), summary], 2))[0])


torch.manual_seed(82)
passages = torch.randint(55, (24, 17))
span = torch.randint(14, (24, 1)) + torch.tensor([0, 2])
data = TensorDataset(passages.gather(1, span), passages, span)
reader = SpanReader()
opt = torch.optim.Adamax(reader.parameters(), 0.01)

for q, p, where in DataLoader(data, batch_size=6):
    loss = F.cross_entropy(reader(q, p), where)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("train loss: %.3f" % loss.item())
