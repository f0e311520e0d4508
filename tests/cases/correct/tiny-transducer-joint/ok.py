import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Joint(nn.Module):
    def __init__(self):
        super().__init__()
        self.audio = nn.LSTM(6, 10, batch_first=True)
        self.emb = nn.Embedding(7, 5)
        self.pred = nn.GRU(5, 10, batch_first=True)
        self.out = nn.Linear(10, 7)

    def forward(self, feats, labels):
        f = self.audio(feats)[0].unsqueeze(2)
        g = self.pred(self.emb(F.pad(labels, (1, 0))))[0].unsqueeze(1)
        return self.out(torch.tanh(f + g)).log_softmax(-1)


def transducer_loss(lp, labels):
    n, frames, slots, _ = lp.shape
    alpha = {(0, 0): lp.new_zeros(n)}
    for t in range(frames):
        for u in range(slots):
            ways = [alpha[t - 1, u] + lp[:, t - 1, u, 0]] if t else []
            if u:
                ways.append(alpha[t, u - 1] + lp[torch.arange(n), t, u - 1, labels[:, u - 1]])
            if ways:
                alpha[t, u] = torch.stack(ways).logsumexp(0)
    return -(alpha[frames - 1, slots - 1] + lp[:, -1, -1, 0]).mean()


torch.manual_seed(61)
model = Joint()
opt = torch.optim.Adam(model.parameters(), 0.01)

for feats, labels in DataLoader(TensorDataset(torch.randn(12, 5, 6), torch.randint(1, 7, (12, 3))), 4):
    loss = transducer_loss(model(feats, labels), labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
