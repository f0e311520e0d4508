import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class PlateNet(nn.Module):
    def __init__(self, symbols):
        super().__init__()
        self.conv = nn.Sequential(nn.Conv2d(1, 10, 3, padding=1), nn.ReLU(), nn.MaxPool2d((8, 2)))
        self.rnn = nn.LSTM(10, 12, bidirectional=True, batch_first=True)
        self.emit = nn.Linear(24, symbols + 1)

    def forward(self, img):
        fmap = self.conv(img).squeeze(2)
        n, c, w = fmap.shape
        columns = fmap.reshape(n, w, c)
        seq, _ = self.rnn(columns)
        return self.emit(seq).log_softmax(2).transpose(0, 1)


torch.manual_seed(26)
plates = TensorDataset(torch.rand(20, 1, 8, 32), torch.randint(1, 9, (20, 4)))
net = PlateNet(8)
ctc = nn.CTCLoss()
opt = torch.optim.Adam(net.parameters(), lr=0.01)

for img, text in DataLoader(plates, batch_size=5):
    logp = net(img)
    loss = ctc(logp, text, [logp.size(0)] * len(img), [4] * len(img))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
