import torch
import torch.nn as nn
from torch.utils.data import DataLoader

torch.manual_seed(47)
WIDTH = 8
headlines = [(torch.randint(1, 36, (int(n),)), i % 3) for i, n in enumerate(torch.randint(3, 11, (32,)))]


def collate(items):
    text = torch.zeros(WIDTH, len(items), dtype=torch.long)
    for j, (words, _) in enumerate(items):
        text[:min(len(words), WIDTH), j] = words[:WIDTH]
    return text, torch.tensor([c for _, c in items])


class Topic(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(36, 12, padding_idx=0)
        self.pe = nn.Parameter(0.1 * torch.randn(32, 1, 12))
        self.enc = nn.TransformerEncoder(nn.TransformerEncoderLayer(12, 3, 24), 1, enable_nested_tensor=False)
        self.fc = nn.Linear(12, 3)

    def forward(self, text):
        pad = text.eq(0)
        h = self.enc(self.emb(text) + self.pe[:text.size(0)], src_key_padding_mask=pad.t())
        return self.fc(h.masked_fill(pad[..., None], 0).sum(0) / (~pad).sum(0)[:, None])


model = Topic()
opt = torch.optim.Adam(model.parameters(), lr=5e-3)
for text, topic in DataLoader(headlines, batch_size=8, shuffle=True, collate_fn=collate):
    loss = nn.functional.cross_entropy(model(text), topic)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
