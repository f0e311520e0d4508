import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.manual_seed(5)


class Calls(Dataset):
    def __init__(self):
        self.items = [(torch.randn(int(torch.randint(6, 19, ())), 10) * (1 + i % 3), i % 3) for i in range(28)]

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.items[i]


def collate(batch):
    mels, species = zip(*batch)
    return nn.utils.rnn.pad_sequence(mels, batch_first=True), torch.tensor([len(m) for m in mels]), torch.tensor(species)


class XVector(nn.Module):
    def __init__(self):
        super().__init__()
        self.frame = nn.Sequential(nn.Linear(10, 24), nn.Tanh())
        self.out = nn.Linear(48, 3)

    def forward(self, mel, n):
        h = self.frame(mel)
        m = (torch.arange(mel.size(1)) < n[:, None]).unsqueeze(-1).float()
        mu = (h * m).sum(1) / n[:, None]
        var = ((h - mu[:, None]) ** 2).sum(1) / n[:, None]
        return self.out(torch.cat([mu, (var + 1e-5).sqrt()], -1))


net = XVector()
opt = torch.optim.SGD(net.parameters(), lr=0.1)
for mel, n, species in DataLoader(Calls(), batch_size=7, collate_fn=collate):
    loss = nn.functional.cross_entropy(net(mel, n), species)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("loss", loss.item())
