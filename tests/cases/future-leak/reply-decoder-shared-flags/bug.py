import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader


class Responder(nn.Module):
    def __init__(self, vocab, d=10):
        super().__init__()
        self.emb = nn.Embedding(vocab, d)
        self.encoder = nn.GRU(d, d, bidirectional=True)
        self.decoder = nn.GRU(d, d, bidirectional=True)
        self.vocab_out = nn.Linear(2 * d, vocab)

    def forward(self, prompt, reply_in):
        _, thought = self.encoder(self.emb(prompt))
        out, _ = self.decoder(self.emb(reply_in), thought)
        return self.vocab_out(out)


def pad_pairs(pairs):
    return [pad_sequence(side) for side in zip(*pairs)]


torch.manual_seed(120)
chats = [(torch.randint(1, 36, (4 + i % 5,)), torch.randint(1, 36, (6 + i % 4,))) for i in range(24)]
bot = Responder(36)
opt = torch.optim.Adam(bot.parameters(), lr=0.01)
for prompt, reply in DataLoader(chats, batch_size=6, collate_fn=pad_pairs):
    logits = bot(prompt, reply[:-1])
    loss = F.cross_entropy(logits.view(-1, 36), reply[1:].view(-1), ignore_index=0)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
