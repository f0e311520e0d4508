import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader


class HeadlineAE(nn.Module):
    def __init__(self, vocab, emb=12, hidden=16, code=8, bidirectional=True):
        super().__init__()
        opts = dict(hidden_size=hidden, batch_first=True)
        self.embed = nn.Embedding(vocab, emb)
        self.encoder = nn.GRU(emb, bidirectional=bidirectional, **opts)
        self.decoder = nn.GRU(emb + code, **opts)
        self.to_code = nn.Linear(hidden * (1 + self.encoder.bidirectional), code)
        self.to_vocab = nn.Linear(hidden * (1 + self.decoder.bidirectional), vocab)

    def forward(self, tokens):
        _, h = self.encoder(self.embed(tokens))
        code = self.to_code(torch.cat(list(h), dim=1))
        shifted = self.embed(tokens[:, :-1])
        code = code.unsqueeze(1).repeat(1, shifted.size(1), 1)
        y, _ = self.decoder(torch.cat((shifted, code), 2))
        return self.to_vocab(y)


torch.manual_seed(15)
headlines = F.pad(torch.randint(2, 45, (35, 10)), (1, 0), value=1)
ae = HeadlineAE(45)
opt = torch.optim.Adam(ae.parameters(), lr=0.01)
for tokens in DataLoader(headlines, batch_size=7):
    nll = F.cross_entropy(ae(tokens).transpose(1, 2), tokens[:, 1:])
    opt.zero_grad()
    nll.backward()
    opt.step()
    print(f"nll {nll.item():.4f}")
