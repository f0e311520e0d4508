import torch
import torch.nn as nn
import torch.nn.functional as F

V, T, U, B = 7, 6, 3, 4


class Transducer(nn.Module):
    def __init__(self):
        super().__init__()
        self.audio = nn.LSTM(8, 6, batch_first=True, bidirectional=True)
        self.emb = nn.Embedding(V, 5)
        self.predictor = nn.GRU(5, 12, batch_first=True)
        self.joint = nn.Linear(12, V)

    def forward(self, feats, labels):
        f, _ = self.audio(feats)
        g, _ = self.predictor(self.emb(F.pad(labels, (1, 0))))
        return self.joint(torch.tanh(f[:, :, None] + g[:, None])).log_softmax(-1)


def rnnt_loss(logp, labels):
    rows = torch.arange(len(labels))
    alpha = {(0, 0): logp.new_zeros(len(labels))}
    for t in range(T):
        for u in range(U + 1):
            paths = []
            if t:
                paths.append(alpha[t - 1, u] + logp[:, t - 1, u, 0])
            if u:
                paths.append(alpha[t, u - 1] + logp[rows, t, u - 1, labels[:, u - 1]])
            if paths:
                alpha[t, u] = torch.stack(paths).logsumexp(0)
    return -(alpha[T - 1, U] + logp[:, -1, -1, 0]).mean()


torch.manual_seed(126)
model = Transducer()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(3):
    feats, labels = torch.randn(B, T, 8), torch.randint(1, V, (B, U))
    loss = rnnt_loss(model(feats, labels), labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.3f}")
