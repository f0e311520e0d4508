import torch
import torch.nn as nn
import torch.nn.functional as F


class Speaker(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(7, 16, 2, proj_size=5, bidirectional=True, batch_first=True).double()
        self.h0 = nn.Parameter(torch.zeros(4, 1, 5, dtype=torch.double))
        self.c0 = nn.Parameter(torch.zeros(4, 1, 16, dtype=torch.double))
        self.who = nn.Linear(10, 3).double()

    def forward(self, mel):
        n = mel.size(0)
        _, (h, _) = self.lstm(mel.double(), (self.h0.repeat(1, n, 1), self.c0.repeat(1, n, 1)))
        top = h.view(2, 2, n, 5)[-1]
        return self.who(top.permute(1, 0, 2).reshape(n, 10))


torch.manual_seed(15)
net = Speaker()
opt = torch.optim.Adam(net.parameters(), 0.02)
for _ in range(4):
    speaker = torch.randint(0, 3, (4,))
    mel = torch.randn(4, 11, 7) + speaker.view(4, 1, 1)
    loss = F.cross_entropy(net(mel), speaker)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
