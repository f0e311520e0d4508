import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(46)
V, D, H = 17, 16, 2


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok, self.pos = nn.Embedding(V, D), nn.Embedding(20, D)
        self.qkv, self.head = nn.Linear(D, 3 * D), nn.Linear(D, V)

    def forward(self, ids, cache=None):
        B, T = ids.shape
        past = 0 if cache is None else cache[0].size(2)
        x = self.tok(ids) + self.pos(torch.arange(past, past + T))
        q, k, v = self.qkv(x).view(B, T, 3, H, D // H).permute(2, 0, 3, 1, 4)
        if cache is not None:
            k, v = torch.cat([cache[0], k], 2), torch.cat([cache[1], v], 2)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=cache is None)
        return self.head(x + y.transpose(1, 2).reshape(B, T, D)), (k, v)


def counting(batch_size, length):
    return (torch.randint(V, (batch_size, 1)) + torch.arange(length)) % V


model = Decoder()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(5):
    ids = counting(6, 12)
    loss = F.cross_entropy(model(ids[:, :-1])[0].transpose(1, 2), ids[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
print("loss", loss.item())

model.eval()
with torch.no_grad():
    text = counting(3, 4)
    logits, cache = model(text)
    for _ in range(5):
        text = torch.cat([text, logits[:, -1:].argmax(-1)], 1)
        logits, cache = model(text[:, -1:], cache)
print(text.tolist())
