import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Topic(nn.Module):
    def __init__(self):
        super().__init__()
        self.vectors = nn.Embedding(48, 12)
        self.lstm = nn.LSTM(12, 15, batch_first=True)
        self.section = nn.Linear(15, 3)

    def forward(self, headline):
        x = self.vectors(headline)
        out, _ = self.lstm(x)
        return self.section(out.mean(dim=1))


torch.manual_seed(51)
headlines = torch.randint(0, 48, (36, 7))
news = DataLoader(TensorDataset(headlines, headlines[:, 0] // 16), batch_size=9, shuffle=True)
topic = Topic()
opt = torch.optim.Adam(topic.parameters(), 0.01)
for words, section in news:
    logits = topic(words)
    loss = F.cross_entropy(logits, section)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f} {(logits.argmax(1) == section).sum().item()}/9")
