import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class ChurnModel(nn.Module):
    def __init__(self, usage_dim, profile_dim):
        super().__init__()
        self.usage_rnn = nn.LSTM(usage_dim, 12, batch_first=True)
        self.decide = nn.Sequential(nn.Linear(12 + profile_dim, 8), nn.ReLU(), nn.Linear(8, 2))

    def forward(self, usage, profile):
        weekly, _ = self.usage_rnn(usage)
        habit = weekly.mean(dim=1)
        return self.decide(torch.cat((habit, profile), dim=1))


torch.manual_seed(108)
customers, weeks = 70, 16
usage = torch.rand(customers, weeks, 5)
profile = torch.randn(customers, 3)
left = (usage[:, :, 0].mean(1) < 0.5).long()
batches = DataLoader(TensorDataset(usage, profile, left), batch_size=16, shuffle=True, drop_last=True)
model = ChurnModel(5, 3)
opt = torch.optim.Adam(model.parameters(), lr=0.01)

for u, p, y in batches:
    loss = nn.functional.cross_entropy(model(u, p), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
