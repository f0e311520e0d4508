import torch
import torch.nn as nn
import torch.nn.functional as F


class TwoWayLM(nn.Module):
    def __init__(self, vocab, size):
        super().__init__()
        self.size = size
        self.emb = nn.Embedding(vocab, size)
        self.lstm = nn.LSTM(size, size, bidirectional=True, batch_first=True)
        self.next_word = nn.Linear(size, vocab)
        self.prev_word = nn.Linear(size, vocab)

    def forward(self, text):
        out, _ = self.lstm(self.emb(text))
        ahead = self.next_word(out[:, :-1, :self.size])
        behind = self.prev_word(out[:, 1:, self.size:])
        return (F.cross_entropy(ahead.transpose(1, 2), text[:, 1:])
                + F.cross_entropy(behind.transpose(1, 2), text[:, :-1]))


torch.manual_seed(2)
lm = TwoWayLM(30, 12)
opt = torch.optim.Adam(lm.parameters(), 0.01)
for text in torch.randint(0, 30, (20, 9)).split(5):
    loss = lm(text)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
