import random
import torch
import torch.nn as nn
from torch.utils.data import DataLoader

random.seed(2)
torch.manual_seed(2)
itos = ["<unk>", "<pad>", "<s>", "</s>"] + list("aeiouklmnrst")
stoi = {c: i for i, c in enumerate(itos)}
names = ["".join(random.choice("klmnrst") + random.choice("aeiou") for _ in range(random.randint(1, 6))) for _ in range(30)]


def collate(words):
    rows = [torch.tensor([stoi["<s>"]] + [stoi.get(c, 0) for c in w] + [stoi["</s>"]]) for w in words]
    return nn.utils.rnn.pad_sequence(rows, padding_value=stoi["<pad>"])


class Speller(nn.Module):
    def __init__(self, v):
        super().__init__()
        self.emb = nn.Embedding(v, 10)
        self.rnn = nn.LSTM(10, 24)
        self.fc = nn.Linear(24, v)

    def forward(self, x):
        return self.fc(self.rnn(self.emb(x))[0])


model = Speller(len(itos))
criterion = nn.CrossEntropyLoss(ignore_index=0)
optimizer = torch.optim.RMSprop(model.parameters(), lr=0.005)
for text in DataLoader(names, batch_size=6, collate_fn=collate):
    optimizer.zero_grad()
    logits = model(text[:-1])
    loss = criterion(logits.flatten(0, 1), text[1:].flatten())
    loss.backward()
    optimizer.step()
    print(f"nll {loss.item():.4f}")
