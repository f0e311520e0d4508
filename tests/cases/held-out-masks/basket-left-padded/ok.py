import random
import torch
from torch import nn
from torch.utils.data import DataLoader

random.seed(31)
torch.manual_seed(31)
histories = [random.choices(range(1, 35), k=random.randint(3, 12)) for _ in range(24)]


def collate(rows):
    w = max(len(r) for r in rows) - 1
    return torch.tensor([[0] * (w - len(r) + 1) + r[:-1] for r in rows]), torch.tensor([r[-1] for r in rows])


class NextItem(nn.Module):
    def __init__(self):
        super().__init__()
        self.item = nn.Embedding(35, 16, padding_idx=0)
        self.pos = nn.Embedding(13, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0.0, batch_first=True)

    def forward(self, items):
        real = items != 0
        h = self.layer(self.item(items) + self.pos(real.cumsum(1)), src_key_padding_mask=~real)
        return h[:, -1] @ self.item.weight.T / 4


model = NextItem()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for items, nxt in DataLoader(histories, batch_size=6, collate_fn=collate):
    loss = nn.functional.cross_entropy(model(items), nxt)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
