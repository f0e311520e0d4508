import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(45, 10)
        self.question = nn.GRU(10, 10, batch_first=True)
        self.passage = nn.LSTM(20, 12, batch_first=True, bidirectional=True)
        self.ends = nn.Linear(24, 2)

    def forward(self, q, p):
        _, asked = self.question(self.emb(q))
        asked = asked.transpose(0, 1).expand(-1, p.size(1), -1)
        out, _ = self.passage(torch.cat([self.emb(p), asked], dim=2))
        return self.ends(out)


torch.manual_seed(20)
passages = torch.randint(45, (28, 19))
first = torch.randint(15, (28, 1))
questions = passages.gather(1, first + torch.arange(4))
spans = torch.cat([first, first + 3], dim=1)
reader = Reader()
opt = torch.optim.Adamax(reader.parameters(), lr=0.01)
for q, p, span in DataLoader(TensorDataset(questions, passages, spans), batch_size=7):
    loss = F.cross_entropy(reader(q, p), span)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"span loss {loss.item():.4f}")
