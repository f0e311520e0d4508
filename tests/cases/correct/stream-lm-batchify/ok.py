import math

import torch
import torch.nn as nn

VOCAB, COLUMNS, BPTT = 10, 10, 10


class WordLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Embedding(VOCAB, 16)
        self.rnn = nn.LSTM(16, 16, 2, dropout=0.1)
        self.decoder = nn.Linear(16, VOCAB)
        self.decoder.weight = self.encoder.weight

    def forward(self, ids, state):
        y, state = self.rnn(self.encoder(ids), state)
        return self.decoder(y).view(-1, VOCAB).log_softmax(1), state


torch.manual_seed(30)
stream = torch.randint(1, 3, (370,)).cumsum(0) % VOCAB
data = stream.view(COLUMNS, -1).t().contiguous()
lm = WordLM()
opt = torch.optim.SGD(lm.parameters(), lr=1.0)
state = None
for i in range(0, len(data) - 1, BPTT):
    n = min(BPTT, len(data) - 1 - i)
    logp, state = lm(data[i:i + n], state)
    state = tuple(s.detach() for s in state)
    loss = nn.functional.nll_loss(logp, data[i + 1:i + 1 + n].view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"offset {i} ppl {math.exp(loss.item()):.2f}")
