import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(47)


class Relation(nn.Module):
    def __init__(self):
        super().__init__()
        self.word = nn.Embedding(55, 9)
        self.bilstm = nn.LSTM(9, 8, bidirectional=True)
        self.label = nn.Linear(16, 4)

    def forward(self, sentences):
        batch, length = sentences.shape
        out, _ = self.bilstm(self.word(sentences.t()))
        out = out.permute(1, 2, 0)
        pooled = F.max_pool1d(torch.tanh(out), length).squeeze(2)
        return self.label(pooled)


examples = torch.randint(0, 55, (24, 11))
relations = examples.amax(1) % 4
clf = Relation()
opt = torch.optim.Adam(clf.parameters(), 0.01)
for x, y in zip(examples.split(6), relations.split(6)):
    loss = F.cross_entropy(clf(x), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
