import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader


def collate(pairs):
    tones, texts = zip(*pairs)
    return pad_sequence(tones), torch.cat(texts), [len(t) for t in tones], [len(t) for t in texts]


class Morse(nn.Module):
    def __init__(self, symbols):
        super().__init__()
        self.rnn = nn.GRU(symbols, 14, bidirectional=True)
        self.emit = nn.Linear(28, symbols)

    def forward(self, tones, frames):
        out, _ = self.rnn(pack_padded_sequence(tones, frames, enforce_sorted=False))
        out, _ = pad_packed_sequence(out)
        return F.log_softmax(self.emit(out), dim=2)


torch.manual_seed(110)
log = []
for i in range(20):
    text = torch.randint(1, 8, (3 + i % 3,))
    tone = F.one_hot(text, 8).repeat_interleave(4, dim=0).float()
    log.append((tone + 0.2 * torch.randn_like(tone), text))

model = Morse(8)
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for tones, texts, frames, letters in DataLoader(log, batch_size=5, collate_fn=collate):
    loss = F.ctc_loss(model(tones, frames), texts, frames, letters)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"ctc {loss.item():.4f}")
