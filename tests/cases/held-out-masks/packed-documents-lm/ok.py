import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(44)
B, T, V, D = 4, 18, 26, 12


def packed_row():
    tok, doc, pos = [], [], []
    while len(tok) <= T:
        n = int(torch.randint(3, 9, ()))
        doc += [len(tok)] * n
        tok += torch.randint(V, (n,)).tolist()
        pos += range(n)
    return torch.tensor([tok[:T + 1], doc[:T + 1], pos[:T + 1]])


class LM(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok, self.pos = nn.Embedding(V, D), nn.Embedding(8, D)
        self.qkv, self.head = nn.Linear(D, 3 * D), nn.Linear(D, V)

    def forward(self, tok, doc, pos):
        x = self.tok(tok) + self.pos(pos)
        q, k, v = (z.unflatten(-1, (2, -1)).transpose(1, 2) for z in self.qkv(x).chunk(3, -1))
        together = (doc[:, :, None] == doc[:, None, :]).tril()
        y = F.scaled_dot_product_attention(q, k, v, attn_mask=together.unsqueeze(1))
        return self.head(x + y.transpose(1, 2).flatten(2))


lm = LM()
opt = torch.optim.AdamW(lm.parameters(), lr=0.01)
for step in range(4):
    tok, doc, pos = torch.stack([packed_row() for _ in range(B)], dim=1)
    target = torch.where(doc[:, 1:] == doc[:, :-1], tok[:, 1:], -100)
    loss = F.cross_entropy(lm(tok[:, :-1], doc[:, :-1], pos[:, :-1]).flatten(0, 1), target.flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"step {step}: {loss.item():.4f}")
