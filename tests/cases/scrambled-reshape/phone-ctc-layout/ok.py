import torch
import torch.nn as nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

N_MELS, N_PHONES = 13, 9


def collate(items):
    feats, phones = zip(*items)
    return (pad_sequence(feats, batch_first=True), torch.cat(phones),
            torch.tensor([len(f) for f in feats]), torch.tensor([len(p) for p in phones]))


class Acoustic(nn.Module):
    def __init__(self):
        super().__init__()
        self.blstm = nn.LSTM(N_MELS, 16, bidirectional=True, batch_first=True)
        self.proj = nn.Linear(32, N_PHONES + 1)

    def forward(self, feats):
        return self.proj(self.blstm(feats)[0]).log_softmax(-1)


torch.manual_seed(6)
corpus = [(torch.randn(20 + i % 7, N_MELS), torch.randint(1, N_PHONES + 1, (3 + i % 3,))) for i in range(20)]
am = Acoustic()
ctc = nn.CTCLoss(blank=0)
sgd = torch.optim.SGD(am.parameters(), lr=0.05, momentum=0.9)

for feats, phones, feat_lens, phone_lens in DataLoader(corpus, batch_size=5, collate_fn=collate):
    logp = am(feats)
    logp = logp.transpose(0, 1)
    loss = ctc(logp, phones, feat_lens, phone_lens)
    sgd.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(am.parameters(), 5.0)
    sgd.step()
    print(f"ctc {loss.item():.3f}")
