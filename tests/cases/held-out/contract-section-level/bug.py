import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class ContractRisk(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(75, 8)
        self.word_rnn = nn.GRU(8, 11, batch_first=True)
        self.clause_rnn = nn.GRU(11, 7, bidirectional=True)
        self.risk = nn.Linear(14, 3)

    def forward(self, docs):
        n_docs, n_clauses, n_words = docs.shape
        _, h = self.word_rnn(self.emb(docs.view(-1, n_words)))
        clauses, _ = self.clause_rnn(h.view(n_docs, n_clauses, -1))
        return self.risk(clauses.mean(dim=1))


torch.manual_seed(66)
contracts = torch.randint(75, (16, 6, 9))
corpus = TensorDataset(contracts, contracts[:, 0, 0] % 3)
model = ContractRisk()
opt = torch.optim.Adam(model.parameters(), 0.01)

for docs, risk in DataLoader(corpus, batch_size=4, shuffle=True):
    loss = F.cross_entropy(model(docs), risk)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
