import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class PlateReader(nn.Module):
    def __init__(self, symbols):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.rnn = nn.LSTM(16, 12, bidirectional=True)
        self.fc = nn.Linear(24, symbols + 1)

    def forward(self, img):
        cols = self.cnn(img).flatten(1, 2).permute(2, 0, 1)
        y, _ = self.rnn(cols)
        w, n, d = y.size()
        return self.fc(y.view(w * n, d)).view(w, n, -1).log_softmax(2)


torch.manual_seed(34)
plates = TensorDataset(torch.rand(18, 1, 8, 32), torch.randint(1, 16, (18, 4)))
reader = PlateReader(15)
opt = torch.optim.Adadelta(reader.parameters())
for img, text in DataLoader(plates, batch_size=5):
    logp = reader(img)
    widths = torch.full((len(img),), logp.size(0))
    loss = nn.functional.ctc_loss(logp, text, widths, torch.full((len(img),), 4))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.3f}")
print(logp.argmax(2).transpose(0, 1)[0].tolist())
