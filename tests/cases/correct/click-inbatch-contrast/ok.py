import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(3)
sessions = torch.randint(0, 90, (32, 8))
bought = (sessions[:, -1] + 1) % 90


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.item = nn.Embedding(90, 12)
        self.user = nn.GRU(12, 12, batch_first=True)

    def forward(self, clicks, positive):
        who = self.user(self.item(clicks))[1][-1]
        return who @ self.item(positive).t()


towers = Towers()
opt = torch.optim.Adam(towers.parameters(), 0.01)
for clicks, positive in DataLoader(TensorDataset(sessions, bought), batch_size=8):
    sim = towers(clicks, positive)
    loss = -(sim.log_softmax(0).diag() + sim.log_softmax(1).diag()).mean() / 2
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
