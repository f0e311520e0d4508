import torch
import torch.nn as nn


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(9, 6)
        self.gru = nn.GRU(6, 12, batch_first=True)
        self.out = nn.Linear(12, 9)

    def sample(self, n, length):
        tok, h, toks, logps = torch.zeros(n, 1, dtype=torch.long), None, [], []
        for _ in range(length):
            y, h = self.gru(self.emb(tok), h)
            dist = torch.distributions.Categorical(logits=self.out(y))
            tok = dist.sample()
            toks.append(tok)
            logps.append(dist.log_prob(tok))
        return torch.cat(toks, 1), torch.cat(logps, 1)


torch.manual_seed(75)
gen = Generator()
opt = torch.optim.Adam(gen.parameters(), 0.02)

for _ in range(4):
    seqs, logp = gen.sample(7, 7)
    reward = (seqs % 2).float().mean(1, keepdim=True)
    loss = -((reward - reward.mean(0)) * logp).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print("train loss: %.3f" % loss.item())
