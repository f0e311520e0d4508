import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

MARKS = ["", ",", ".", "?"]


class Punctuator(nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.emb = nn.Embedding(vocab, 12)
        self.rnn = nn.GRU(12, 10, num_layers=2, bidirectional=True)
        self.mark = nn.Linear(20, len(MARKS))

    def forward(self, words):
        states, _ = self.rnn(self.emb(words.T))
        return self.mark(states)


def run_epoch(model, batches, opt):
    for batch in batches:
        logits = model(batch["words"])
        loss = F.cross_entropy(logits.reshape(-1, len(MARKS)), batch["marks"].view(-1))
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(f"{loss.item():.4f}")


torch.manual_seed(117)
rows = [{"words": w, "marks": (w % 9 - 5).clamp(min=0)} for w in torch.randint(72, (28, 16))]
model = Punctuator(72)
run_epoch(model, DataLoader(rows, batch_size=7), torch.optim.Adam(model.parameters(), lr=0.01))
