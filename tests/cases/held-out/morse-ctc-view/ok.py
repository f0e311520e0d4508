import torch
from torch import nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Morse(nn.Module):
    def __init__(self, letters):
        super().__init__()
        self.rnn = nn.GRU(2, 12, batch_first=True, bidirectional=True)
        self.fc = nn.Linear(24, letters + 1)

    def forward(self, tone):
        return self.fc(self.rnn(tone)[0])


def ctc(scores, text):
    n, frames, classes = scores.shape
    logp = scores.log_softmax(-1).permute(1, 0, 2)
    return F.ctc_loss(logp, text, torch.full((n,), frames), torch.full((n,), text.size(1)))


torch.manual_seed(90)
messages = torch.randint(1, 9, (20, 3))
tones = messages.repeat_interleave(6, 1)[..., None] / 8 + 0.1 * torch.randn(20, 18, 2)
decoder = Morse(8)
opt = torch.optim.Adam(decoder.parameters(), 0.02)

for tone, text in DataLoader(TensorDataset(tones, messages), batch_size=5):
    loss = ctc(decoder(tone), text)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"loss {loss.item():.4f}")
