import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class LipReader(nn.Module):
    def __init__(self, landmarks=14, letters=10):
        super().__init__()
        self.gru = nn.GRU(landmarks, 16, bidirectional=True, batch_first=True)
        self.letters = nn.Linear(32, letters + 1)

    def forward(self, mouth):
        y, _ = self.gru(mouth)
        scores = self.letters(y).transpose(0, 1)
        return F.log_softmax(scores, dim=2)


torch.manual_seed(107)
mouths = torch.randn(24, 19, 14)
spelled = torch.randint(1, 11, (24, 5))
reader = LipReader()
opt = torch.optim.Adam(reader.parameters(), lr=0.01)

for mouth, text in DataLoader(TensorDataset(mouths, spelled), batch_size=6):
    n, frames = mouth.shape[:2]
    loss = F.ctc_loss(reader(mouth), text, [frames] * n, [text.size(1)] * n)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"ctc {loss.item():.4f}")
