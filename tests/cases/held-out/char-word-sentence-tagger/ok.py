import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence


class Morph(nn.Module):
    def __init__(self):
        super().__init__()
        self.char = nn.Embedding(27, 6)
        self.spell = nn.LSTM(6, 8, batch_first=True)
        self.read = nn.LSTM(8, 10)
        self.tag = nn.Linear(10, 3)

    def forward(self, sentence):
        ids = [torch.tensor([ord(c) - 96 for c in w]) for w in sentence]
        _, (h, _) = self.spell(self.char(pad_sequence(ids, batch_first=True, padding_side="left")))
        out, _ = self.read(h.view(len(sentence), 1, -1))
        return F.log_softmax(self.tag(out.view(len(sentence), -1)), dim=1)


torch.manual_seed(59)
treebank = [("the heron eats a fish", [0, 1, 2, 0, 1]), ("a child sings", [0, 1, 2])]
model = Morph()
opt = torch.optim.SGD(model.parameters(), 0.2)

for text, tags in treebank * 2:
    loss = F.nll_loss(model(text.split()), torch.tensor(tags))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(round(loss.item(), 3))
