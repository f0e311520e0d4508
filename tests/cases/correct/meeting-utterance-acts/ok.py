import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence


class ActTagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(50, 8, padding_idx=0)
        self.utterance = nn.GRU(8, 12, batch_first=True)
        self.dialogue = nn.GRU(12, 10)
        self.act = nn.Linear(10, 5)

    def forward(self, turns):
        lengths = [len(t) for t in turns]
        words = self.emb(pad_sequence(turns, batch_first=True))
        _, h = self.utterance(pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False))
        flow, _ = self.dialogue(h[0])
        return self.act(flow)


torch.manual_seed(4)
tagger = ActTagger()
opt = torch.optim.Adam(tagger.parameters(), lr=0.01)
for n_turns in (6, 9, 7, 11):
    meeting = [torch.randint(1, 50, (n,)) for n in torch.randint(2, 9, (n_turns,)).tolist()]
    acts = torch.stack([t[0] for t in meeting]).cumsum(0) % 5
    loss = F.cross_entropy(tagger(meeting), acts)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(n_turns, f"{loss.item():.3f}")
