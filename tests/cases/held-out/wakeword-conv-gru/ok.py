import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class WakeWord(nn.Module):
    def __init__(self, mels=13):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(mels, 18, 5, stride=2), nn.BatchNorm1d(18), nn.ReLU())
        self.gru = nn.GRU(18, 24, num_layers=2, batch_first=False)
        self.out = nn.Linear(24, 1)

    def forward(self, spec):
        frames = self.front(spec).permute(2, 0, 1)
        frames, _ = self.gru(frames)
        return self.out(frames.mean(0)).squeeze(1)


torch.manual_seed(75)
present = torch.randint(2, (28,)).float()
specs = torch.randn(28, 13, 35) + present.view(-1, 1, 1)
clips = DataLoader(TensorDataset(specs, present), batch_size=7)
model = WakeWord()
criterion = nn.BCEWithLogitsLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for spec, label in clips:
    loss = criterion(model(spec), label)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("train loss: %.3f" % loss.item())
