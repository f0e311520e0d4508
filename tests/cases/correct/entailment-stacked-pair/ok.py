import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class Entailment(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(50, 10, padding_idx=0)
        self.rnn = nn.GRU(10, 12)
        self.judge = nn.Linear(36, 3)

    def forward(self, premise, hypothesis):
        both = torch.cat([premise, hypothesis], dim=0)
        n = both.size(0)
        y, _ = self.rnn(self.emb(both.t()))
        last = (both != 0).sum(1) - 1
        u, v = y.view(-1, 12)[last * n + torch.arange(n)].chunk(2, dim=0)
        return self.judge(torch.cat([u, v, u * v], dim=1))


def sentences(n):
    return torch.randint(1, 50, (n, 10)) * (torch.arange(10) < torch.randint(3, 11, (n, 1)))


torch.manual_seed(134)
pairs = TensorDataset(sentences(20), sentences(20), torch.randint(3, (20,)))
model = Entailment()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for premise, hypothesis, verdict in DataLoader(pairs, batch_size=5):
    loss = nn.functional.cross_entropy(model(premise, hypothesis), verdict)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
