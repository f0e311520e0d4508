import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Sarcasm(nn.Module):
    def __init__(self, vocab=64, dim=10, hid=14):
        super().__init__()
        self.embeddings = nn.Embedding(vocab, dim)
        self.lstm = nn.LSTM(dim, hid)
        self.hidden2label = nn.Linear(hid, 2)

    def forward(self, tweets):
        embeds = self.embeddings(tweets)
        x = embeds.view(tweets.size(1), tweets.size(0), -1)
        lstm_out, _ = self.lstm(x)
        return F.log_softmax(self.hidden2label(lstm_out[-1]), dim=1)


torch.manual_seed(44)
corpus = torch.randint(0, 64, (30, 12))
model = Sarcasm()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for tweets, label in DataLoader(TensorDataset(corpus, corpus[:, -2] % 2), batch_size=8):
    model.zero_grad()
    loss = F.nll_loss(model(tweets), label)
    loss.backward()
    optimizer.step()
    print(len(tweets), f"{loss.item():.4f}")
