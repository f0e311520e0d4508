import torch
import torch.nn as nn
import torch.nn.functional as F


class SpliceSite(nn.Module):
    def __init__(self):
        super().__init__()
        self.left = nn.GRU(4, 9, batch_first=True)
        self.right = nn.GRU(4, 9, batch_first=True)
        self.call = nn.Linear(18, 1)

    def forward(self, dna):
        _, forward_state = self.left(dna)
        _, backward_state = self.right(torch.flip(dna, [0]))
        both = torch.cat([forward_state[0], backward_state[0]], dim=1)
        return self.call(both).view(-1)


torch.manual_seed(49)
bases = torch.randint(0, 4, (24, 16))
donor = (bases[:, 1] == 2).float()
model = SpliceSite()
opt = torch.optim.Adam(model.parameters(), 0.02)
for start in range(0, 24, 6):
    reads = F.one_hot(bases[start:start + 6], 4).float()
    loss = F.binary_cross_entropy_with_logits(model(reads), donor[start:start + 6])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
