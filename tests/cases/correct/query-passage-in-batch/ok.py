import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(64, 12)
        self.gru = nn.GRU(12, 16, batch_first=True)

    def forward(self, ids):
        states, _ = self.gru(self.emb(ids))
        return F.normalize(states.amax(dim=1), dim=-1)


torch.manual_seed(24)
passages = torch.randint(64, (32, 14))
queries = passages[:, 3:11].clone()
q_tower, p_tower = Tower(), Tower()
opt = torch.optim.Adam([*q_tower.parameters(), *p_tower.parameters()], lr=0.01)

for q, p in DataLoader(TensorDataset(queries, passages), batch_size=8, shuffle=True):
    sim = q_tower(q) @ p_tower(p).T / 0.1
    loss = -(sim.log_softmax(dim=0).diag() + sim.log_softmax(dim=1).diag()).mean() / 2
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"infonce {loss.item():.4f}")
