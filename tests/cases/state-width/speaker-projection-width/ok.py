import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class SpeakerNet(nn.Module):
    def __init__(self, n_mels=10, hidden=24, proj=8, layers=2, speakers=4):
        super().__init__()
        self.lstm = nn.LSTM(n_mels, hidden, layers, batch_first=True, proj_size=proj)
        self.who = nn.Linear(proj, speakers)

    def forward(self, mel):
        rows, n = self.lstm.num_layers, mel.size(0)
        h0 = mel.new_zeros(rows, n, self.lstm.proj_size)
        c0 = mel.new_zeros(rows, n, self.lstm.hidden_size)
        frames, _ = self.lstm(mel, (h0, c0))
        return self.who(nn.functional.normalize(frames[:, -1], dim=1))


torch.manual_seed(118)
speaker = torch.arange(24) % 4
mels = (torch.randn(24, 15, 10) + torch.randn(4, 1, 10)[speaker]).double()
net = SpeakerNet().double()
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for mel, who in DataLoader(TensorDataset(mels, speaker), batch_size=6):
    loss = nn.functional.cross_entropy(net(mel), who)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
