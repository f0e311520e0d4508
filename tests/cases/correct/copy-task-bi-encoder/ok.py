import torch
import torch.nn as nn
import torch.nn.functional as F


class Paraphraser(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(20, 8)
        self.enc = nn.GRU(8, 6, 2, bidirectional=True, batch_first=True)
        self.dec = nn.GRU(8, 12, 2, batch_first=True)
        self.out = nn.Linear(12, 20)

    def forward(self, sentence):
        _, h = self.enc(self.emb(sentence))
        h = torch.cat([h[0::2], h[1::2]], dim=2)
        y, _ = self.dec(self.emb(F.pad(sentence[:, :-1], (1, 0))), h)
        return self.out(y)


torch.manual_seed(83)
autoencoder = Paraphraser()
opt = torch.optim.Adam(autoencoder.parameters(), 0.01)
for sentence in torch.randint(1, 20, (16, 7)).split(4):
    loss = F.cross_entropy(autoencoder(sentence).view(-1, 20), sentence.view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
