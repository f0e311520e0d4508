import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class PitchRefiner(nn.Module):
    def __init__(self, singers, hidden=11):
        super().__init__()
        self.start_fwd = nn.Embedding(singers, hidden)
        self.start_bwd = nn.Embedding(singers, hidden)
        self.gru = nn.GRU(4, hidden, batch_first=True, bidirectional=True)
        self.f0 = nn.Linear(2 * hidden, 1)

    def forward(self, score, singer):
        h0 = torch.stack([self.start_fwd(singer), self.start_bwd(singer)], dim=1)
        y, _ = self.gru(score, h0)
        return self.f0(y)


torch.manual_seed(111)
scores = torch.randn(10, 25, 4)
singers = torch.arange(10) % 5
pitch = scores[..., :1] + 0.2 * singers.view(-1, 1, 1)
refiner = PitchRefiner(5)
opt = torch.optim.AdamW(refiner.parameters(), lr=0.01)

for score, singer, f0 in DataLoader(TensorDataset(scores, singers, pitch), batch_size=2):
    loss = nn.functional.l1_loss(refiner(score, singer), f0)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"l1 {loss.item():.4f}")
