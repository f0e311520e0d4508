import torch
from torch import nn


class MeterReader(nn.Module):
    def __init__(self, n_symbols=11):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.rnn = nn.LSTM(6 * 4, 16, bidirectional=True, batch_first=True)
        self.fc = nn.Linear(32, n_symbols)

    def forward(self, img):
        fmap = self.cnn(img)
        b, c, h, w = fmap.size()
        columns = fmap.view(b, c * h, w).transpose(1, 2)
        scores = self.fc(self.rnn(columns)[0])
        return scores.transpose(0, 1).log_softmax(2)


torch.manual_seed(3)
reader = MeterReader()
ctc = nn.CTCLoss(blank=0)
opt = torch.optim.Adadelta(reader.parameters())
batch_size = 5
for it in range(4):
    digits = torch.randint(1, 11, (batch_size, 4))
    img = (digits / 10).repeat_interleave(9, dim=1)[:, None, None, :] + 0.1 * torch.randn(batch_size, 1, 8, 36)
    logp = reader(img)
    loss = ctc(logp, digits, [logp.size(0)] * batch_size, [4] * batch_size)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("iter", it, "ctc", round(loss.item(), 4))
