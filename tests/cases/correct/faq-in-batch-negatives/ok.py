import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(64, 12)
        self.rnn = nn.GRU(12, 9, batch_first=True, bidirectional=True)

    def forward(self, ids):
        _, h = self.rnn(self.emb(ids))
        return F.normalize(h.transpose(0, 1).reshape(len(ids), -1), dim=-1)


torch.manual_seed(7)
answers = torch.randint(64, (32, 14))
questions = answers[:, 2:10]
ask, reply = Tower(), Tower()
opt = torch.optim.AdamW([*ask.parameters(), *reply.parameters()], lr=0.01)
for q, a in DataLoader(TensorDataset(questions, answers), batch_size=8, shuffle=True):
    sim = ask(q) @ reply(a).T / 0.1
    q2a = -sim.log_softmax(dim=1).diagonal().mean()
    a2q = -sim.log_softmax(dim=0).diagonal().mean()
    opt.zero_grad()
    (q2a + a2q).backward()
    opt.step()
    print(f"{q2a.item():.3f} {a2q.item():.3f}")
