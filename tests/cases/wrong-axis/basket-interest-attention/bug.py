import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Interest(nn.Module):
    def __init__(self, n_items, d=12):
        super().__init__()
        self.item = nn.Embedding(n_items, d)
        self.evolve = nn.GRU(d, d, batch_first=True)
        self.click = nn.Sequential(nn.Linear(2 * d, 8), nn.PReLU(), nn.Linear(8, 1))

    def forward(self, history, candidate):
        states, _ = self.evolve(self.item(history))
        query = self.item(candidate)
        relevance = torch.bmm(states, query.unsqueeze(2)).squeeze(2)
        relevance = torch.softmax(relevance, 0)
        interest = torch.bmm(relevance.unsqueeze(1), states).squeeze(1)
        return self.click(torch.cat([interest, query], 1)).view(-1)


torch.manual_seed(109)
history, candidate = torch.randint(30, (56, 10)), torch.randint(30, (56,))
clicked = (history == candidate[:, None]).any(1).float()
ctr = Interest(30)
opt = torch.optim.Adam(ctr.parameters(), lr=0.01)
for h, c, y in DataLoader(TensorDataset(history, candidate, clicked), batch_size=14):
    logloss = F.binary_cross_entropy_with_logits(ctr(h, c), y)
    opt.zero_grad()
    logloss.backward()
    opt.step()
    print(f"logloss {logloss.item():.4f}")
