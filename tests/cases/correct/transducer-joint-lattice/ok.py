import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Transducer(nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.audio = nn.LSTM(7, 5, batch_first=True, bidirectional=True)
        self.emb = nn.Embedding(vocab, 6)
        self.text = nn.GRU(6, 10, batch_first=True)
        self.joint = nn.Linear(10, vocab)

    def forward(self, feats, labels):
        f, _ = self.audio(feats)
        g, _ = self.text(self.emb(F.pad(labels, (1, 0))))
        return self.joint(torch.tanh(f[:, :, None] + g[:, None])).log_softmax(-1)


def lattice_nll(logp, labels):
    rows = torch.arange(len(labels))
    alpha = {(0, 0): logp.new_zeros(len(labels))}
    for t in range(logp.size(1)):
        for u in range(logp.size(2)):
            paths = [alpha[t - 1, u] + logp[:, t - 1, u, 0]] if t else []
            if u:
                paths.append(alpha[t, u - 1] + logp[rows, t, u - 1, labels[:, u - 1]])
            if paths:
                alpha[t, u] = torch.stack(paths).logsumexp(0)
    return -(alpha[t, u] + logp[:, t, u, 0]).mean()


torch.manual_seed(209)
speech = TensorDataset(torch.randn(15, 6, 7), torch.randint(1, 8, (15, 3)))
model = Transducer(8)
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for feats, labels in DataLoader(speech, batch_size=5):
    loss = lattice_nll(model(feats, labels), labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.3f}")
