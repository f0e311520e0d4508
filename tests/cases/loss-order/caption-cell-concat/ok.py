import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


class Captioner(nn.Module):
    def __init__(self, feat_dim, n_words, dim=16):
        super().__init__()
        self.init_h = nn.Linear(feat_dim, dim)
        self.init_c = nn.Linear(feat_dim, dim)
        self.words = nn.Embedding(n_words, dim)
        self.cell = nn.LSTMCell(dim, dim)
        self.vocab = nn.Linear(dim, n_words)

    def forward(self, image, caption):
        h, c = self.init_h(image), self.init_c(image)
        outputs = []
        for i in range(caption.shape[1]):
            h, c = self.cell(self.words(caption[:, i]), (h, c))
            outputs.append(self.vocab(h))
        return torch.cat(outputs, dim=0)


torch.manual_seed(13)
images = torch.randn(30, 24)
captions = (torch.randint(35, (30, 1)) + torch.arange(10)) % 35
model = Captioner(24, 35)
loss_fn = nn.CrossEntropyLoss()
opt = torch.optim.Adam(model.parameters(), lr=0.02)

for step, (img, cap) in enumerate(DataLoader(TensorDataset(images, captions), batch_size=6), 1):
    scores = model(img, cap[:, :-1])
    gold = cap[:, 1:].t().reshape(-1)
    loss = loss_fn(scores, gold)
    model.zero_grad()
    loss.backward()
    opt.step()
    print(f"step {step}: ppl {loss.exp().item():.2f}")
