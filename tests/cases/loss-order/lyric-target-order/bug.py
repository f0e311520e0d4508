import torch
import torch.nn as nn
import torch.nn.functional as F

verse = "row row row your boat gently down the stream merrily merrily life is but a dream " * 3
index = {ch: i for i, ch in enumerate(sorted(set(verse)))}
stream = torch.tensor([index[ch] for ch in verse])
lanes = stream[:240].view(5, 48)


class Lyricist(nn.Module):
    def __init__(self, v):
        super().__init__()
        self.v = v
        self.rnn = nn.GRU(v, 24)
        self.dense = nn.Linear(24, v)

    def forward(self, x, state):
        y, state = self.rnn(F.one_hot(x.T, self.v).float(), state)
        return self.dense(y.reshape(-1, 24)), state.detach()


torch.manual_seed(56)
net, state = Lyricist(len(index)), None
opt = torch.optim.Adam(net.parameters(), 0.02)
for at in range(0, 44, 11):
    x, y = lanes[:, at:at + 11], lanes[:, at + 1:at + 12]
    y_hat, state = net(x, state)
    loss = F.cross_entropy(y_hat, y.reshape(-1))
    opt.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    opt.step()
    print(f"perplexity {loss.exp().item():.3f}")
