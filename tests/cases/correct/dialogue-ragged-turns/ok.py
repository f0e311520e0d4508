import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import DataLoader

torch.manual_seed(87)
chats = [(torch.randint(0, 36, (n, 6)), n % 2) for n in torch.randint(2, 6, (12,)).tolist()]


def flatten_turns(rows):
    turns, solved = zip(*rows)
    return torch.cat(turns), [len(t) for t in turns], torch.tensor(solved)


class Support(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(36, 8)
        self.turn = nn.GRU(8, 10)
        self.talk = nn.GRU(10, 9)
        self.solved = nn.Linear(9, 2)

    def forward(self, turns, counts):
        vectors = self.turn(self.emb(turns.T))[0].amax(0)
        _, h = self.talk(pack_sequence(vectors.split(counts), enforce_sorted=False))
        return self.solved(h.squeeze(0))


net = Support()
opt = torch.optim.Adam(net.parameters(), 0.01)
for turns, counts, solved in DataLoader(chats, batch_size=4, collate_fn=flatten_turns):
    loss = F.cross_entropy(net(turns, counts), solved)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(counts, f"{loss.item():.4f}")
