import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Router(nn.Module):
    def __init__(self, vocab, desks):
        super().__init__()
        self.words = nn.Embedding(vocab, 12)
        self.gru = nn.GRU(12, 10, bidirectional=True)
        self.energy = nn.Sequential(nn.Linear(20, 8), nn.Tanh(), nn.Linear(8, 1, bias=False))
        self.desk = nn.Linear(20, desks)

    def forward(self, text):
        states, _ = self.gru(self.words(text.t()))
        alpha = F.softmax(self.energy(states), dim=0)
        return self.desk((alpha * states).sum(0))


torch.manual_seed(8)
texts = torch.randint(90, (36, 15))
desks = texts[:, 3] % 4
router = Router(90, 4)
opt = torch.optim.Adam(router.parameters(), lr=5e-3)
for text, desk in DataLoader(TensorDataset(texts, desks), batch_size=9):
    scores = router(text)
    loss = F.cross_entropy(scores, desk)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f} hits {(scores.argmax(1) == desk).sum().item()}")
