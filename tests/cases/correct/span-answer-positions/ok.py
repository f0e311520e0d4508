import torch
import torch.nn as nn
import torch.nn.functional as F


class SpanReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(50, 10)
        self.ask = nn.GRU(10, 10, batch_first=True)
        self.read = nn.GRU(20, 7, batch_first=True, bidirectional=True)
        self.ends = nn.Linear(14, 2)

    def forward(self, passage, question):
        q = self.ask(self.emb(question))[1].transpose(0, 1)
        p = self.emb(passage)
        out, _ = self.read(torch.cat([p, q.expand_as(p)], -1))
        return self.ends(out)


torch.manual_seed(79)
qa = SpanReader()
opt = torch.optim.Adam(qa.parameters(), 0.01)
for _ in range(4):
    passage = torch.randint(0, 50, (6, 15))
    begin = torch.randint(0, 12, (6, 1))
    question = passage.gather(1, begin + torch.arange(3))
    loss = F.cross_entropy(qa(passage, question), torch.cat([begin, begin + 2], dim=1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
