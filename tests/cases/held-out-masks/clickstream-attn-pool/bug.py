import torch
import torch.nn as nn

torch.manual_seed(22)
pages = torch.randint(0, 25, (35, 11))
bought = (pages == 7).any(1).long()


class Intent(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(25, 9)
        self.gru = nn.GRU(9, 15)
        self.energy = nn.Sequential(nn.Linear(15, 8), nn.Tanh(), nn.Linear(8, 1, bias=False))
        self.fc = nn.Linear(15, 2)

    def forward(self, clicks):
        states, _ = self.gru(self.emb(clicks.t()))
        alpha = torch.softmax(self.energy(states), dim=1)
        return self.fc((alpha * states).sum(0))


model = Intent()
opt = torch.optim.Adagrad(model.parameters(), lr=0.05)
for i in range(0, 35, 7):
    loss = nn.functional.cross_entropy(model(pages[i:i + 7]), bought[i:i + 7])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("loss %.5f" % loss.item())
