import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

MELS, R = 6, 2


class TinyVoice(nn.Module):
    def __init__(self):
        super().__init__()
        self.text = nn.Embedding(20, 12)
        self.encoder = nn.GRU(12, 6, batch_first=True, bidirectional=True)
        self.cell = nn.GRUCell(MELS * R + 12, 12)
        self.frames = nn.Linear(24, MELS * R)

    def forward(self, chars, mel):
        memory, _ = self.encoder(self.text(chars))
        n = len(chars)
        groups = mel.view(n, -1, MELS * R).transpose(0, 1)
        groups = torch.cat([torch.zeros_like(groups[:1]), groups[:-1]], dim=0)
        h, ctx, outs = mel.new_zeros(n, 12), mel.new_zeros(n, 12), []
        for previous in groups:
            h = self.cell(torch.cat([previous, ctx], 1), h)
            weights = F.softmax(memory.bmm(h.unsqueeze(2)), dim=1)
            ctx = (weights * memory).sum(1)
            outs.append(self.frames(torch.cat([h, ctx], 1)))
        return torch.stack(outs).transpose(0, 1).reshape(n, -1, MELS)


torch.manual_seed(131)
speech = TensorDataset(torch.randint(20, (20, 7)), torch.rand(20, 10, MELS))
tts = TinyVoice()
opt = torch.optim.Adam(tts.parameters(), lr=0.01)
for chars, mel in DataLoader(speech, batch_size=5):
    loss = F.l1_loss(tts(chars, mel), mel)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"mel l1 {loss.item():.4f}")
