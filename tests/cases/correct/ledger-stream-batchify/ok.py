import torch
import torch.nn as nn
import torch.nn.functional as F


def batchify(stream, lanes):
    usable = len(stream) // lanes * lanes
    return stream[:usable].view(lanes, -1).t().contiguous()


class EventLM(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.encoder = nn.Embedding(n, 8)
        self.rnn = nn.LSTM(8, 20, 2)
        self.decoder = nn.Linear(20, n)

    def forward(self, x, hidden):
        y, hidden = self.rnn(self.encoder(x), hidden)
        return self.decoder(y.view(-1, y.size(2))), hidden


torch.manual_seed(19)
source = batchify(torch.randint(1, 3, (403,)).cumsum(0) % 15, 12)
lm, hidden, bptt = EventLM(15), None, 7
opt = torch.optim.SGD(lm.parameters(), lr=1.0)
for i in range(0, len(source) - 1, bptt):
    n = min(bptt, len(source) - 1 - i)
    logits, hidden = lm(source[i:i + n], hidden)
    loss = F.cross_entropy(logits, source[i + 1:i + 1 + n].view(-1))
    opt.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(lm.parameters(), 0.25)
    opt.step()
    hidden = tuple(s.detach() for s in hidden)
    print(n, f"{loss.item():.3f}")
