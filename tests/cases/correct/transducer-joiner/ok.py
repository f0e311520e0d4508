import torch
import torch.nn as nn
import torch.nn.functional as F


class Transducer(nn.Module):
    def __init__(self, v=7):
        super().__init__()
        self.audio = nn.LSTM(5, 9, batch_first=True, bidirectional=True)
        self.emb = nn.Embedding(v, 6)
        self.text = nn.GRU(6, 18, batch_first=True)
        self.join = nn.Linear(18, v)

    def forward(self, feats, labels):
        f, _ = self.audio(feats)
        g, _ = self.text(self.emb(F.pad(labels, (1, 0))))
        return self.join(torch.tanh(f[:, :, None] + g[:, None])).log_softmax(-1)


def lattice_loss(logp, labels):
    n, frames, nodes, _ = logp.shape
    rows, alpha = torch.arange(n), {}
    for t in range(frames):
        for u in range(nodes):
            ways = [alpha[t - 1, u] + logp[:, t - 1, u, 0]] if t else []
            if u:
                ways.append(alpha[t, u - 1] + logp[rows, t, u - 1, labels[:, u - 1]])
            alpha[t, u] = torch.stack(ways).logsumexp(0) if ways else logp.new_zeros(n)
    return -(alpha[frames - 1, nodes - 1] + logp[:, -1, -1, 0]).mean()


torch.manual_seed(74)
net = Transducer()
opt = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(3):
    labels = torch.randint(1, 7, (4, 2))
    loss = lattice_loss(net(torch.randn(4, 6, 5), labels), labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
