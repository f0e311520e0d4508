import torch
import torch.nn as nn
import torch.nn.functional as F

VOCAB = 25


class Captioner(nn.Module):
    def __init__(self):
        super().__init__()
        self.see = nn.Linear(30, 16)
        self.embed = nn.Embedding(VOCAB, 10)
        self.cell = nn.LSTMCell(10, 16)
        self.say = nn.Linear(16, VOCAB)

    def forward(self, image, words):
        h = self.see(image).tanh()
        c = torch.zeros_like(h)
        scores = []
        for t in range(words.size(1)):
            h, c = self.cell(self.embed(words[:, t]), (h, c))
            scores.append(self.say(h))
        return torch.cat(scores)


torch.manual_seed(23)
images, captions = torch.randn(16, 30), torch.randint(0, VOCAB, (16, 8))
model = Captioner()
opt = torch.optim.Adam(model.parameters(), 0.01)
for lo in range(0, 16, 4):
    cap = captions[lo:lo + 4]
    scores = model(images[lo:lo + 4], cap[:, :-1])
    gold = cap[:, 1:].reshape(-1)
    loss = F.cross_entropy(scores, gold)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"ppl {loss.exp().item():.3f}")
