import torch
from torch import nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_sequence


class Acts(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(50, 8, padding_idx=0)
        self.utterance = nn.GRU(8, 12)
        self.dialogue = nn.GRU(12, 9, bidirectional=True)
        self.act = nn.Linear(18, 4)

    def forward(self, turns):
        packed = pack_sequence([self.emb(t) for t in turns], enforce_sorted=False)
        _, h = self.utterance(packed)
        context, _ = self.dialogue(h[-1])
        return self.act(context)


def meeting(n):
    turns = [torch.randint(1, 50, (k,)) for k in torch.randint(2, 8, (n,)).tolist()]
    return turns, torch.stack([t[0] % 4 for t in turns])


torch.manual_seed(60)
model = Acts()
opt = torch.optim.Adam(model.parameters(), 0.01)

for turns, acts in map(meeting, (5, 7, 6, 9)):
    loss = F.cross_entropy(model(turns), acts)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.4f}")
