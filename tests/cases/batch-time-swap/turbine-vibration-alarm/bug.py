import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


class Recordings(Dataset):
    def __init__(self, n):
        rng = np.random.default_rng(4)
        self.faulty = rng.integers(0, 2, n)
        t = np.linspace(0, 6, 64)
        self.waves = [np.sin(t * (3 + 4 * f)) + rng.normal(0, 0.3, (3, 64)) for f in self.faulty]

    def __len__(self):
        return len(self.waves)

    def __getitem__(self, i):
        return {"wave": self.waves[i].astype("float32"), "faulty": float(self.faulty[i])}


class Alarm(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(3, 10, 5, stride=2), nn.GELU(), nn.MaxPool1d(2))
        self.gru = nn.GRU(10, 14)
        self.out = nn.Linear(14, 1)

    def forward(self, wave):
        z = self.front(wave).permute(0, 2, 1)
        z, _ = self.gru(z)
        return self.out(z.amax(1)).squeeze(-1)


torch.manual_seed(4)
alarm = Alarm()
opt = torch.optim.RMSprop(alarm.parameters(), 3e-3)
for item in DataLoader(Recordings(44), batch_size=12, shuffle=True):
    loss = F.binary_cross_entropy_with_logits(alarm(item["wave"]), item["faulty"].float())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"bce={loss.item():.4f}")
