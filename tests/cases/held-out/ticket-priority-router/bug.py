import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class Tickets(Dataset):
    def __init__(self, n):
        self.tokens = torch.randint(1, 80, (n, 14))

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, i):
        return {"text": self.tokens[i], "priority": int(self.tokens[i, 0]) % 3}


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(80, 12)
        self.encoder = nn.LSTM(12, 20)
        self.head = nn.Linear(20, 3)

    def forward(self, text):
        states, _ = self.encoder(self.embed(text))
        return self.head(states.max(dim=1).values)


torch.manual_seed(83)
router = Router()
opt = torch.optim.Adam(router.parameters(), 0.01)

for batch in DataLoader(Tickets(36), batch_size=8, shuffle=True):
    loss = F.cross_entropy(router(batch["text"]), batch["priority"])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
