import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(8)
sentences = torch.randint(0, 60, (30, 11))
pos_tags = (sentences + sentences.roll(1, 1)) % 7


class Tagger(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.lookup = nn.Embedding(cfg["vocab"], cfg["rnn"]["input_size"])
        self.context = nn.LSTM(**cfg["rnn"])
        self.proj = nn.Linear(2 * cfg["rnn"]["hidden_size"], cfg["tags"])

    def forward(self, tokens):
        e = self.lookup(tokens).transpose(0, 1)
        h, _ = self.context(e)
        return self.proj(h.transpose(0, 1))


config = {
    "vocab": 60,
    "tags": 7,
    "rnn": dict(input_size=12, hidden_size=9, bidirectional=True, batch_first=True),
}
tagger = Tagger(config)
xent = nn.CrossEntropyLoss()
sgd = torch.optim.SGD(tagger.parameters(), lr=0.5)
for words, tags in DataLoader(TensorDataset(sentences, pos_tags), batch_size=6, shuffle=True):
    sgd.zero_grad()
    loss = xent(tagger(words).permute(0, 2, 1), tags)
    loss.backward()
    sgd.step()
    print("loss %.4f" % loss.item())
