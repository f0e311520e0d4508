import random
import torch
import torch.nn as nn

random.seed(9)
torch.manual_seed(9)
HEADS = 4


def questions(n):
    qs = [[1] + random.choices(range(2, 45), k=random.randint(2, 10)) for _ in range(n)]
    w = max(len(q) for q in qs)
    return torch.tensor([q + [0] * (w - len(q)) for q in qs]), torch.tensor([q[1] % 3 for q in qs])


class Matcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(45, 20, padding_idx=0)
        self.pos = nn.Embedding(11, 20)
        self.att = nn.MultiheadAttention(20, HEADS, batch_first=True)
        self.cls = nn.Linear(20, 3)

    def forward(self, ids):
        w = ids.size(1)
        x = self.emb(ids) + self.pos.weight[:w]
        hide = (ids == 0).unsqueeze(1).expand(-1, w, -1)
        hide = hide.repeat(HEADS, 1, 1)
        y, _ = self.att(x, x, x, attn_mask=hide)
        return self.cls((x + y)[:, 0])


m = Matcher()
opt = torch.optim.Adam(m.parameters(), lr=0.01)
for _ in range(5):
    ids, topic = questions(6)
    loss = nn.functional.cross_entropy(m(ids), topic)
    opt.zero_grad()
    loss.backward()
    opt.step()
print("loss:", loss.item())
