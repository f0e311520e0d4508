import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

SKILLS = 6


class Tracer(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(2 * SKILLS, 8)
        self.lstm = nn.LSTM(8, 12)
        self.mastery = nn.Linear(12, SKILLS)

    def forward(self, skill, right):
        out, _ = self.lstm(self.emb(skill + SKILLS * right).swapaxes(0, 1))
        return self.mastery(out).swapaxes(0, 1)


torch.manual_seed(56)
logs = TensorDataset(torch.randint(SKILLS, (24, 7)), torch.randint(2, (24, 7)), torch.randint(3, 7, (24,)))
tracer = Tracer()
opt = torch.optim.Adam(tracer.parameters(), 0.01)

for skill, right, n in DataLoader(logs, batch_size=6):
    pred = tracer(skill[:, :-1], right[:, :-1]).gather(2, skill[:, 1:, None]).squeeze(2)
    valid = torch.arange(6) < n[:, None]
    loss = F.binary_cross_entropy_with_logits(pred.masked_select(valid), right[:, 1:][valid].float())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
