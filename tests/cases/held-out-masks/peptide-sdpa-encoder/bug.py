import torch
import torch.nn.functional as F
from einops import rearrange
from torch import nn

torch.manual_seed(7)


def sample(batch_size=5, max_len=14):
    lengths = torch.randint(4, max_len + 1, (batch_size,))
    mask = (torch.arange(max_len)[None] < lengths[:, None]).float()
    residues = torch.randint(1, 21, (batch_size, max_len)) * mask.long()
    return residues, mask, (residues > 12).sum(1) / lengths


class Encoder(nn.Module):
    def __init__(self, dim=24, heads=3):
        super().__init__()
        self.heads = heads
        self.emb = nn.Embedding(21, dim, padding_idx=0)
        self.pos = nn.Parameter(0.1 * torch.randn(14, dim))
        self.qkv = nn.Linear(dim, 3 * dim)
        self.norm = nn.LayerNorm(dim)
        self.out = nn.Linear(dim, 1)

    def forward(self, residues, mask):
        x = self.emb(residues) + self.pos
        q, k, v = rearrange(self.qkv(x), "b t (s h d) -> s b h t d", s=3, h=self.heads)
        visible = mask[:, None, None, :]
        a = F.scaled_dot_product_attention(q, k, v, attn_mask=visible)
        x = self.norm(x + rearrange(a, "b h t d -> b t (h d)"))
        return self.out((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))[:, 0]


model = Encoder()
opt = torch.optim.Adam(model.parameters(), 3e-3)
for step in range(4):
    residues, mask, charge = sample()
    loss = F.mse_loss(model(residues, mask), charge)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{step}: {loss.item():.6f}")
