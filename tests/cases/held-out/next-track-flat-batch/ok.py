import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class NextTrack(nn.Module):
    def __init__(self, tracks):
        super().__init__()
        self.track = nn.Embedding(tracks, 10)
        self.gru = nn.GRU(10, 15, batch_first=True)
        self.rank = nn.Linear(15, tracks)

    def forward(self, current, state):
        out, state = self.gru(self.track(current).unsqueeze(1), state)
        return self.rank(out.squeeze(1)), state


torch.manual_seed(10)
playlists = (torch.randint(40, (18, 1)) + torch.arange(8)) % 40
model = NextTrack(40)
opt = torch.optim.Adagrad(model.parameters(), lr=0.1)

for listeners in DataLoader(playlists, batch_size=6, shuffle=True):
    state, loss = None, 0
    for t in range(listeners.size(1) - 1):
        scores, state = model(listeners[:, t], state)
        loss = loss + F.cross_entropy(scores, listeners[:, t + 1])
    loss.backward()
    opt.step()
    opt.zero_grad()
    print("train loss: %.3f" % loss.item())
