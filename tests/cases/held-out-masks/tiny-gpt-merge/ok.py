import math
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(20)
text = "the rain fell on the roof and the road and the river ran on. " * 6
chars = sorted(set(text))
data = torch.tensor([chars.index(c) for c in text])
BLOCK = 12


class GPT(nn.Module):
    def __init__(self, C=24, H=3):
        super().__init__()
        self.H = H
        self.wte, self.wpe = nn.Embedding(len(chars), C), nn.Embedding(BLOCK, C)
        self.qkv, self.proj = nn.Linear(C, 3 * C), nn.Linear(C, C)
        self.ln, self.lm = nn.LayerNorm(C), nn.Linear(C, len(chars))
        self.register_buffer("tril", torch.ones(BLOCK, BLOCK).tril())

    def forward(self, idx):
        x = self.wte(idx) + self.wpe.weight
        B, T, C = x.shape
        q, k, v = (z.view(B, T, self.H, -1).transpose(1, 2) for z in self.qkv(x).chunk(3, -1))
        att = (q @ k.transpose(-1, -2) / math.sqrt(C // self.H)).masked_fill(self.tril == 0, -math.inf)
        y = att.softmax(-1) @ v
        y = y.transpose(1, 2).reshape(B, T, C)
        return self.lm(self.ln(x + self.proj(y)))


gpt = GPT()
opt = torch.optim.AdamW(gpt.parameters(), lr=5e-3)
for step in range(5):
    w = torch.stack([data[i:i + BLOCK + 1] for i in torch.randint(len(data) - BLOCK, (5,)).tolist()])
    loss = F.cross_entropy(gpt(w[:, :-1]).flatten(0, 1), w[:, 1:].flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"step {step} loss {loss.item():.4f}")
