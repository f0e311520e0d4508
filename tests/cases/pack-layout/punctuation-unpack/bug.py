import torch
import torch.nn as nn
from torch.nn.utils import rnn as rnn_utils
from torch.utils.data import DataLoader

MARKS = ["", ",", ".", "?"]


class Punctuator(nn.Module):
    def __init__(self, vocab_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, 14, padding_idx=0)
        self.encoder = nn.LSTM(14, 18, bidirectional=True, batch_first=True)
        self.classifier = nn.Linear(36, len(MARKS))

    def forward(self, tokens, lens):
        x = rnn_utils.pack_padded_sequence(self.embedding(tokens), lens, batch_first=True, enforce_sorted=False)
        x, _ = self.encoder(x)
        x, _ = rnn_utils.pad_packed_sequence(x)
        return self.classifier(x)


def merge(sentences):
    tokens = rnn_utils.pad_sequence(sentences, batch_first=True)
    marks = rnn_utils.pad_sequence([s % len(MARKS) for s in sentences], batch_first=True, padding_value=-100)
    return tokens, marks, [len(s) for s in sentences]


torch.manual_seed(10)
transcripts = [torch.randint(1, 70, (int(n),)) for n in torch.randint(7, 15, (25,))]
net = Punctuator(70)
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
for tokens, marks, lens in DataLoader(transcripts, batch_size=5, collate_fn=merge):
    scores = net(tokens, lens)
    loss = criterion(scores.reshape(-1, len(MARKS)), marks.reshape(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"train loss {loss.item():.4f}")
