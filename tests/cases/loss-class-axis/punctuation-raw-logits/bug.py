import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Punctuator(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(44, 8)
        self.rnn = nn.GRU(8, 9, batch_first=True, bidirectional=True)
        self.mark = nn.Linear(18, 4)

    def forward(self, words):
        return self.mark(self.rnn(self.emb(words))[0])


torch.manual_seed(62)
transcripts = torch.randint(0, 44, (18, 13))
model, criterion = Punctuator(), nn.CrossEntropyLoss()
opt = torch.optim.Adam(model.parameters(), 0.01)
for words, marks in DataLoader(TensorDataset(transcripts, transcripts % 4), batch_size=6):
    loss = criterion(model(words), marks)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
