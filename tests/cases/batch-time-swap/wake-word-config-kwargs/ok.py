import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader

CONFIG = {
    "cell": "GRU",
    "rnn": dict(input_size=12, hidden_size=18, num_layers=2, batch_first=True),
    "lr": 4e-3,
    "batch": 8,
}


class Spotter(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.norm = nn.LayerNorm(cfg["rnn"]["input_size"])
        self.encoder = getattr(nn, cfg["cell"])(**cfg["rnn"])
        self.keyword = nn.Linear(cfg["rnn"]["hidden_size"], 3)

    def forward(self, mel):
        encoded = self.encoder(self.norm(mel))[0]
        return self.keyword(encoded[:, -1, :])


torch.manual_seed(101)
utterances = [(torch.randn(25, 12) + torch.eye(12)[k % 3] * 2, k % 3) for k in range(32)]
spotter = Spotter(CONFIG)
opt = torch.optim.NAdam(spotter.parameters(), lr=CONFIG["lr"])
for mel, word in DataLoader(utterances, CONFIG["batch"], shuffle=True):
    loss = F.cross_entropy(spotter(mel), word)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"train/loss {loss.item():.4f}")
