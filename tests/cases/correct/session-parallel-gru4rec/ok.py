import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(76)
LANES, ITEMS = 4, 30
clicks = torch.randint(0, ITEMS, (7, LANES))
new_session = torch.rand(7, LANES) < 0.2


class GRU4Rec(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(ITEMS, 12)
        self.rank = nn.Linear(12, ITEMS)

    def forward(self, item, hidden):
        out, hidden = self.gru(F.one_hot(item, ITEMS).float().unsqueeze(0), hidden)
        return self.rank(out.view(-1, out.size(-1))), hidden


model = GRU4Rec()
opt = torch.optim.Adagrad(model.parameters(), 0.05)
hidden = torch.zeros(1, LANES, 12)
for t in range(6):
    hidden = hidden.detach().clone()
    hidden[:, new_session[t]] = 0
    scores, hidden = model(clicks[t], hidden)
    sampled = scores[:, clicks[t + 1]]
    bpr = -F.logsigmoid(sampled.diag().view(-1, 1) - sampled)
    loss = (bpr.mean(1) * ~new_session[t + 1]).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
