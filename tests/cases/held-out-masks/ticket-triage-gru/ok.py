import random
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

random.seed(3)
torch.manual_seed(3)
tickets = []
for _ in range(40):
    words = [random.randrange(1, 50) for _ in range(random.randint(3, 13))]
    tickets.append((words, words[-1] % 4))


def collate(items):
    seqs = [torch.tensor(w) for w, _ in items]
    return pad_sequence(seqs, batch_first=True), torch.tensor([len(s) for s in seqs]), torch.tensor([q for _, q in items])


class Triage(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(50, 12, padding_idx=0)
        self.gru = nn.GRU(12, 20, batch_first=True)
        self.queue = nn.Linear(20, 4)

    def forward(self, words, lengths):
        out, _ = self.gru(self.emb(words))
        end = lengths - 1
        final = out.gather(1, end[:, None, None].expand(-1, 1, out.size(2))).squeeze(1)
        return self.queue(final)


model = Triage()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for words, lengths, queue in DataLoader(tickets, batch_size=8, shuffle=True, collate_fn=collate):
    loss = nn.functional.cross_entropy(model(words, lengths), queue)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"loss {loss.item():.5f}")
