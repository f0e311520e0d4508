import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class SketchDecoder(nn.Module):
    def __init__(self, n_classes, width=9, depth=4):
        super().__init__()
        self.seeds = nn.ModuleList(nn.Embedding(n_classes, width) for _ in range(depth))
        self.lstm = nn.LSTM(2, width, num_layers=depth, batch_first=True)
        self.pen = nn.Linear(width, 2)

    def forward(self, category, strokes):
        h = torch.stack([seed(category) for seed in self.seeds], dim=0)
        out, _ = self.lstm(strokes, (h, torch.zeros_like(h)))
        return self.pen(out)


torch.manual_seed(115)
category = torch.randint(5, (20,))
angle = torch.arange(13) * (category[:, None] + 1) * 0.2
drawings = torch.stack([angle.cos(), angle.sin()], dim=-1)
decoder = SketchDecoder(5)
opt = torch.optim.Adam(decoder.parameters(), lr=0.01)
for cat, strokes in DataLoader(TensorDataset(category, drawings), batch_size=4):
    loss = F.mse_loss(decoder(cat, strokes[:, :-1]), strokes[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.5f}")
