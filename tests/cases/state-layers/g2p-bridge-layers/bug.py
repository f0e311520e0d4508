import torch
from torch import nn


class G2P(nn.Module):
    def __init__(self, n_letters, n_phones, dim=14, layers=2):
        super().__init__()
        self.letters = nn.Embedding(n_letters, dim)
        self.phones = nn.Embedding(n_phones, dim)
        self.encoder = nn.GRU(dim, dim, layers, bidirectional=True)
        self.decoder = nn.GRU(dim, dim, layers)
        self.generator = nn.Linear(dim, n_phones)

    def forward(self, spelling, sounds):
        _, memory = self.encoder(self.letters(spelling))
        y, _ = self.decoder(self.phones(sounds), memory)
        return self.generator(y)


torch.manual_seed(17)
g2p = G2P(26, 30)
opt = torch.optim.Adam(g2p.parameters(), lr=0.01)
seq_len, batch_size = 9, 5
for step in range(4):
    spelling = torch.randint(26, (seq_len, batch_size))
    sounds = torch.cat([torch.zeros(1, batch_size, dtype=torch.long), spelling[:7] + 1])
    logits = g2p(spelling, sounds[:-1])
    loss = nn.functional.cross_entropy(logits.view(-1, 30), sounds[1:].view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, f"{loss.item():.4f}")
