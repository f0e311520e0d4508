import numpy as np
import torch
import torch.nn as nn

SKILLS = 5
rs = np.random.RandomState(43)
torch.manual_seed(43)
skill = rs.randint(SKILLS, size=(24, 13))
right = (rs.rand(24, 13) < np.linspace(0.3, 0.9, 13)).astype(int)
encoded = np.eye(2 * SKILLS, dtype=np.float32)[skill + SKILLS * right]


class DKT(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.RNN(2 * SKILLS, 16, nonlinearity="tanh", batch_first=True)
        self.mastery = nn.Linear(16, SKILLS)

    def forward(self, attempts):
        knowledge, _ = self.rnn(attempts)
        return self.mastery(knowledge).sigmoid()


dkt = DKT()
opt = torch.optim.Adam(dkt.parameters(), 0.01)
for students in np.array_split(rs.permutation(24), 4):
    p = dkt(torch.tensor(encoded[students]))
    asked = torch.tensor(skill[students, 1:])
    p_next = p[:, :-1].gather(2, asked.unsqueeze(2)).squeeze(2)
    loss = nn.BCELoss()(p_next, torch.tensor(right[students, 1:]).float())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
