import torch
import torch.nn as nn
import torch.nn.functional as F


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.lstm = nn.LSTM(inputs, 9, batch_first=True)
        self.fc = nn.Linear(9, outputs)

    def forward(self, x):
        return self.fc(self.lstm(x)[0])


torch.manual_seed(88)
G, D = Recurrent(3, 2), Recurrent(2, 1)
opt_g, opt_d = torch.optim.Adam(G.parameters(), 0.01), torch.optim.Adam(D.parameters(), 0.01)
for real in torch.sin(torch.arange(10.0)[:, None] * torch.rand(15, 1, 2)).split(5):
    fake = G(torch.randn(5, 10, 3))
    on_real, on_fake = D(torch.cat([real, fake.detach()], dim=0)).chunk(2, dim=0)
    d_loss = F.softplus(-on_real).mean() + F.softplus(on_fake).mean()
    opt_d.zero_grad()
    d_loss.backward()
    opt_d.step()
    g_loss = F.softplus(-D(fake)).mean() + (fake.mean(0) - real.mean(0)).abs().mean()
    opt_g.zero_grad()
    g_loss.backward()
    opt_g.step()
    print(f"D {d_loss.item():.4f} G {g_loss.item():.4f}")
