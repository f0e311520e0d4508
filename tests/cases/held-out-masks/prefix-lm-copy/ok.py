import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(34)
SEP, V, D = 1, 20, 16


def make_batch(batch_size):
    prompts = [torch.randint(2, V, (int(n),)) for n in torch.randint(3, 7, (batch_size,))]
    rows = [torch.cat([p, torch.tensor([SEP]), p.flip(0)]) for p in prompts]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True), torch.tensor([len(p) + 1 for p in prompts])


class PrefixLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok, self.pos = nn.Embedding(V, D), nn.Embedding(13, D)
        self.qkv, self.out = nn.Linear(D, 3 * D), nn.Linear(D, V)

    def forward(self, ids, prefix_len):
        B, T = ids.shape
        t = torch.arange(T)
        allowed = (t[None, :] <= t[:, None]) | (t < prefix_len[:, None, None])
        allowed = allowed & (ids != 0)[:, None, :]
        x = self.tok(ids) + self.pos(t)
        q, k, v = self.qkv(x).view(B, T, 3, 2, D // 2).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, allowed[:, None])
        return self.out(x + y.transpose(1, 2).reshape(B, T, D))


lm = PrefixLM()
opt = torch.optim.Adam(lm.parameters(), lr=0.01)
for step in range(4):
    ids, prefix_len = make_batch(5)
    skip = (torch.arange(ids.size(1)) < prefix_len[:, None]) | (ids == 0)
    loss = F.cross_entropy(lm(ids[:, :-1], prefix_len).transpose(1, 2), ids.masked_fill(skip, -100)[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, f"{loss.item():.4f}")
