import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(89)
TAGS = 6
words = nn.Embedding(42, 8).requires_grad_(False)
teacher = nn.LSTM(8, TAGS // 2, batch_first=True, bidirectional=True).eval()


class Student(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(8, 7)
        self.out = nn.Linear(7, TAGS)

    def forward(self, vectors):
        y, _ = self.rnn(vectors.swapaxes(0, 1))
        return self.out(y).swapaxes(0, 1)


student = Student()
opt = torch.optim.Adam(student.parameters(), 0.02)
for ids in torch.utils.data.DataLoader(torch.randint(0, 42, (24, 6)), batch_size=6):
    with torch.no_grad():
        soft = (4 * teacher(words(ids))[0]).softmax(-1)
    loss = F.kl_div(student(words(ids)).log_softmax(-1), soft, reduction="batchmean")
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
