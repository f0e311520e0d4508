import torch
from torch import nn


class CallDetector(nn.Module):
    def __init__(self, n_mels=16, n_species=3):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(n_mels, 12, 3, padding=1), nn.BatchNorm1d(12), nn.GELU(), nn.MaxPool1d(2),
        )
        self.context = nn.GRU(12, 10, bidirectional=True, batch_first=True)
        self.species = nn.Linear(20, n_species)

    def forward(self, mel):
        z = self.front(mel).permute(2, 0, 1)
        z, _ = self.context(z)
        framewise = self.species(z).sigmoid()
        return framewise.max(dim=0).values


torch.manual_seed(102)
recordings = torch.randn(40, 16, 30)
present = (recordings[:, :3].amax(2) > 2).float()
detector = CallDetector()
opt = torch.optim.Adam(detector.parameters(), lr=5e-3)

for pick in torch.randperm(len(recordings)).split(8):
    loss = nn.functional.binary_cross_entropy(detector(recordings[pick]), present[pick])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"bce {loss.item():.4f}")
