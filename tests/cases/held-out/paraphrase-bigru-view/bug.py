import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Twin(nn.Module):
    def __init__(self, vocab=60, dim=10):
        super().__init__()
        self.table = nn.Embedding(vocab, dim)
        self.gru = nn.GRU(dim, 9, bidirectional=True, batch_first=True)
        self.judge = nn.Linear(36, 2)

    def encode(self, ids):
        _, final = self.gru(self.table(ids))
        return final.reshape(ids.size(0), -1)

    def forward(self, left, right):
        u, v = self.encode(left), self.encode(right)
        return self.judge(torch.cat([(u - v).abs(), u * v], 1))


torch.manual_seed(87)
first = torch.randint(60, (30, 8))
same = torch.randint(2, (30,))
second = torch.where(same[:, None].bool(), first.roll(1, 1), torch.randint(60, (30, 8)))
twin = Twin()
opt = torch.optim.AdamW(twin.parameters(), lr=0.01)

for a, b, y in DataLoader(TensorDataset(first, second, same), batch_size=6):
    loss = F.cross_entropy(twin(a, b), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
