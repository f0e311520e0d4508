import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class TwoWay(nn.Module):
    def __init__(self, vocab, tags):
        super().__init__()
        self.emb = nn.Embedding(vocab, 9)
        self.left_to_right = nn.LSTM(9, 11, batch_first=True)
        self.right_to_left = nn.LSTM(9, 11, batch_first=True)
        self.tag = nn.Linear(22, tags)

    def forward(self, tokens):
        x = self.emb(tokens)
        fwd, _ = self.left_to_right(x)
        bwd, _ = self.right_to_left(torch.flip(x, [1]))
        both = torch.cat([fwd, torch.flip(bwd, [1])], dim=-1)
        return self.tag(both)


torch.manual_seed(112)
tokens = torch.randint(40, (24, 13))
boundary = F.pad(tokens[:, 1:] % 3, (0, 1))
model = TwoWay(40, 3)
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for x, y in DataLoader(TensorDataset(tokens, boundary), batch_size=6):
    loss = F.cross_entropy(model(x).view(-1, 3), y.view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
