import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Quiz(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(52, 8)
        self.gru = nn.GRU(8, 11, batch_first=True)
        self.score = nn.Linear(11, 1)

    def forward(self, question, options):
        b, k, n = options.shape
        _, h = self.gru(self.emb(question))
        _, h = self.gru(self.emb(options.view(b * k, n)), h.repeat_interleave(k, dim=1))
        return self.score(h).view(b, k)


torch.manual_seed(70)
exam = TensorDataset(torch.randint(52, (16, 9)), torch.randint(52, (16, 4, 5)), torch.randint(4, (16,)))
model = Quiz()
opt = torch.optim.Adam(model.parameters(), 0.01)

for question, options, answer in DataLoader(exam, batch_size=4):
    loss = F.cross_entropy(model(question, options), answer)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
