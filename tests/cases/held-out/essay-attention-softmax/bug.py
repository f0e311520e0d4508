import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class EssayScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(90, 11)
        self.gru = nn.GRU(11, 8, bidirectional=True)
        self.energy = nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1, bias=False))
        self.grade = nn.Linear(16, 1)

    def forward(self, essay):
        annotations, _ = self.gru(self.words(essay.t()))
        alpha = F.softmax(self.energy(annotations), dim=1)
        summary = (alpha * annotations).sum(0)
        return self.grade(summary).squeeze(-1)


torch.manual_seed(28)
essays = torch.randint(90, (25, 19))
marks = essays.float().mean(1) / 90
scorer = EssayScorer()
sgd = torch.optim.SGD(scorer.parameters(), lr=0.05)

for essay, mark in DataLoader(TensorDataset(essays, marks), batch_size=5):
    loss = F.mse_loss(scorer(essay), mark)
    sgd.zero_grad()
    loss.backward()
    sgd.step()
    print(round(loss.item(), 3))
