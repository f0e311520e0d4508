import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

BATCH_SIZE = 12


class SpamFilter(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(90, 10)
        self.lstm = nn.LSTM(10, 16, 2, batch_first=True)
        self.fc = nn.Linear(16, 1)

    def blank_state(self, n):
        return torch.zeros(2, n, 16), torch.zeros(2, n, 16)

    def forward(self, sms, state):
        out, _ = self.lstm(self.emb(sms), state)
        return self.fc(out[:, -1]).squeeze(1)


torch.manual_seed(16)
messages = torch.randint(90, (43, 14))
is_spam = (messages[:, -1] > 60).float()
clf = SpamFilter()
opt = torch.optim.Adam(clf.parameters())
for sms, label in DataLoader(TensorDataset(messages, is_spam), batch_size=BATCH_SIZE):
    state = clf.blank_state(len(sms))
    loss = nn.functional.binary_cross_entropy_with_logits(clf(sms, state), label)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
