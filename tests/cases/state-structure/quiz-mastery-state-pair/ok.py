import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

SKILLS = 7


class Tracer(nn.Module):
    def __init__(self, size=13):
        super().__init__()
        self.interaction = nn.Embedding(2 * SKILLS, 8)
        self.prior = nn.Parameter(torch.zeros(1, 1, size))
        self.rnn = nn.LSTM(8, size, batch_first=True)
        self.mastery = nn.Linear(size, SKILLS)

    def forward(self, skill, right):
        start = self.prior.repeat(1, len(skill), 1)
        out, _ = self.rnn(self.interaction(skill + SKILLS * right), (start, torch.zeros_like(start)))
        return self.mastery(out)


torch.manual_seed(122)
pupils = TensorDataset(torch.randint(SKILLS, (20, 12)), torch.randint(2, (20, 12)))
dkt = Tracer()
opt = torch.optim.Adam(dkt.parameters(), lr=0.01)
for skill, right in DataLoader(pupils, batch_size=5):
    guess = dkt(skill[:, :-1], right[:, :-1]).gather(2, skill[:, 1:, None]).squeeze(2)
    loss = F.binary_cross_entropy_with_logits(guess, right[:, 1:].float())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
