import torch
import torch.nn as nn
import torch.nn.functional as F


class Matcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(9, 8)
        self.context = nn.LSTM(8, 4, bidirectional=True)

    def forward(self, support, support_labels, queries):
        g = self.embed(support)
        g = g + self.context(g.unsqueeze(1))[0].squeeze(1)
        attention = (self.embed(queries) @ g.t()).softmax(dim=1)
        return (attention @ F.one_hot(support_labels).float()).log()


torch.manual_seed(82)
matcher = Matcher()
opt = torch.optim.Adam(matcher.parameters(), 0.01)
for episode in range(4):
    centres = torch.randn(3, 9)
    shots, asked = torch.arange(3).repeat(2), torch.randint(0, 3, (5,))
    logp = matcher(centres[shots] + 0.5 * torch.randn(6, 9), shots, centres[asked] + 0.5 * torch.randn(5, 9))
    loss = F.nll_loss(logp, asked)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(episode, f"{loss.item():.4f}")
