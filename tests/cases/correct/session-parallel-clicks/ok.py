import torch
import torch.nn as nn

N_ITEMS, LANES = 40, 6


class SessionGRU(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(N_ITEMS, 12)
        self.gru = nn.GRU(12, 12)

    def forward(self, clicked, hidden):
        y, hidden = self.gru(self.items(clicked).view(1, len(clicked), -1), hidden)
        return y.view(-1, 12), hidden


torch.manual_seed(128)
model = SessionGRU()
opt = torch.optim.Adagrad(model.parameters(), lr=0.05)
hidden = torch.zeros(1, LANES, 12)
current = torch.randint(N_ITEMS, (LANES,))
for step in range(7):
    following = (current + torch.randint(1, 3, (LANES,))) % N_ITEMS
    y, hidden = model(current, hidden)
    scores = y @ model.items(following).t()
    loss = -nn.functional.logsigmoid(scores.diag().unsqueeze(1) - scores).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    ended = torch.rand(LANES) < 0.25
    hidden = hidden.detach().clone()
    hidden[:, ended] = 0
    current = torch.where(ended, torch.randint(N_ITEMS, (LANES,)), following)
    print(f"bpr {loss.item():.4f}")
