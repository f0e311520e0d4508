import torch
from torch import nn


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d((1, 14)))
        self.rnn = nn.GRU(6, 12, bidirectional=True)
        self.classes = nn.Linear(24, 11)
        self.norm = nn.LogSoftmax(dim=2)

    def forward(self, images):
        columns = self.cnn(images).squeeze(2).permute(2, 0, 1)
        seq, _ = self.rnn(columns)
        return self.norm(self.classes(seq))


torch.manual_seed(9)
reader, ctc = Reader(), nn.CTCLoss(blank=0)
opt = torch.optim.Adam(reader.parameters(), lr=0.01)
for i in range(4):
    images = torch.rand(5, 1, 8, 28)
    digits = torch.randint(1, 11, (5, 4))
    logp = reader(images)
    loss = ctc(logp, digits, [logp.size(0)] * 5, [4] * 5)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"step {i}: ctc {loss.item():.3f}")
