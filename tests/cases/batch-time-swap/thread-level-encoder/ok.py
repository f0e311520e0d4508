import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(21)


class ThreadClassifier(nn.Module):
    def __init__(self, vocab, width):
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        self.word_rnn = nn.GRU(width, width, batch_first=True)
        self.post_rnn = nn.GRU(width, width, batch_first=True)
        self.verdict = nn.Linear(width, 2)

    def forward(self, threads):
        n, posts, words = threads.shape
        _, summary = self.word_rnn(self.embed(threads.view(n * posts, words)))
        flow, _ = self.post_rnn(summary[-1].view(n, posts, -1))
        return self.verdict(flow.max(dim=1).values)


data = torch.randint(0, 80, (28, 4, 9))
toxic = (data[:, :, 0] < 12).any(1).long()
clf = ThreadClassifier(80, 16)
opt = torch.optim.Adam(clf.parameters(), lr=5e-3)
for chunk in torch.randperm(len(data)).split(7):
    loss = F.cross_entropy(clf(data[chunk]), toxic[chunk])
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss={loss.item():.4f}")
