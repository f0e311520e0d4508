import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Hierarchy(nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.lookup = nn.Embedding(vocab, 8)
        self.word_rnn = nn.GRU(8, 10, batch_first=True)
        self.sent_rnn = nn.GRU(10, 7, bidirectional=True)
        self.attend = nn.Linear(14, 1)
        self.verdict = nn.Linear(14, 2)

    def forward(self, docs):
        n_docs, n_sents, n_words = docs.shape
        _, last = self.word_rnn(self.lookup(docs.view(-1, n_words)))
        sents, _ = self.sent_rnn(last.view(n_docs, n_sents, -1))
        weights = self.attend(sents).softmax(dim=1)
        return self.verdict((weights * sents).sum(dim=1))


torch.manual_seed(102)
filings = torch.randint(55, (20, 6, 9))
upheld = filings[:, 0, -1] % 2
judge = Hierarchy(55)
opt = torch.optim.Adam(judge.parameters(), lr=0.01)
for docs, label in DataLoader(TensorDataset(filings, upheld), batch_size=4):
    loss = F.cross_entropy(judge(docs), label)
    judge.zero_grad()
    loss.backward()
    opt.step()
    print("loss = {:.4f}".format(loss.item()))
