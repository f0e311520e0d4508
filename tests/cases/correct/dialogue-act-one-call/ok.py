import torch
import torch.nn as nn
from torch.utils.data import DataLoader


class ActTagger(nn.Module):
    def __init__(self, vocab, acts):
        super().__init__()
        self.emb = nn.Embedding(vocab, 10)
        self.utterance_rnn = nn.GRU(10, 14, batch_first=True)
        self.dialogue_rnn = nn.GRU(14, 12)
        self.act = nn.Linear(12, acts)

    def forward(self, turns):
        _, h = self.utterance_rnn(self.emb(turns))
        history, _ = self.dialogue_rnn(h[-1])
        return self.act(history)


torch.manual_seed(23)
calls = []
for n_turns in (5, 8, 6, 9, 4):
    turns = torch.randint(50, (n_turns, 7))
    calls.append((turns, turns[:, -1].cumsum(0) % 4))

tagger = ActTagger(50, 4)
opt = torch.optim.Adam(tagger.parameters(), lr=0.01)
for turns, acts in DataLoader(calls, batch_size=None, shuffle=True):
    loss = nn.functional.cross_entropy(tagger(turns), acts)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(len(turns), "turns", f"{loss.item():.4f}")
