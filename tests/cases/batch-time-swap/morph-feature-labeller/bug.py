import random

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

random.seed(2)
torch.manual_seed(2)
FORMS, FEATS = 70, 6

treebank = []
for _ in range(35):
    forms = [random.randrange(1, FORMS) for _ in range(random.randint(5, 13))]
    feats = [(a + b) % FEATS for a, b in zip(forms, [0] + forms)]
    treebank.append((torch.tensor(forms), torch.tensor(feats)))

embed = nn.Embedding(FORMS, 16, padding_idx=0)
context = nn.LSTM(16, 20, bidirectional=True, batch_first=True)
classify = nn.Linear(40, FEATS)
params = [*embed.parameters(), *context.parameters(), *classify.parameters()]
trainer = torch.optim.Adam(params, lr=0.01)

for start in range(0, len(treebank), 7):
    sents, golds = zip(*treebank[start:start + 7])
    sents = pad_sequence(sents)
    golds = pad_sequence(golds, padding_value=-100)
    states, _ = context(embed(sents))
    loss = F.cross_entropy(classify(states).flatten(0, 1), golds.flatten())
    trainer.zero_grad()
    loss.backward()
    trainer.step()
    print(start, "%.3f" % loss.item())
