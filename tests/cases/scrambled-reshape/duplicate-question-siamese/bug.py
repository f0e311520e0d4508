import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(17)


class Twin(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(70, 12)
        self.reader = nn.LSTM(12, 10, bidirectional=True, batch_first=True)

    def encode(self, question):
        _, (hn, _) = self.reader(self.table(question))
        return hn.view(question.shape[0], -1)

    def forward(self, left, right):
        return F.cosine_similarity(self.encode(left), self.encode(right))


twin = Twin()
opt = torch.optim.Adadelta(twin.parameters())
for step in range(4):
    q1 = torch.randint(0, 70, (8, 9))
    same = torch.rand(8) < 0.5
    q2 = torch.where(same[:, None], q1[:, 2:], torch.randint(0, 70, (8, 7)))
    loss = F.mse_loss(twin(q1, q2), same.float())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, f"{loss.item():.4f}")
