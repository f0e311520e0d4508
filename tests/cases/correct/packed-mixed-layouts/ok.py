import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

torch.manual_seed(9)
utterances = [torch.randint(1, 35, (n,)) for n in torch.randint(3, 9, (20,)).tolist()]


class Slots(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb = nn.Embedding(35, 8, padding_idx=0)
        self.lstm = nn.LSTM(8, 11, batch_first=True)
        self.slot = nn.Linear(11, 4)

    def forward(self, ids, lens):
        out, _ = self.lstm(pack_padded_sequence(self.emb(ids), lens, enforce_sorted=False))
        return self.slot(pad_packed_sequence(out, batch_first=True)[0])


net = Slots()
opt = torch.optim.Adam(net.parameters(), 0.02)
for i in range(0, 20, 5):
    group = utterances[i:i + 5]
    gold = pad_sequence([u % 4 for u in group], batch_first=True, padding_value=-100)
    logits = net(pad_sequence(group), [len(u) for u in group])
    loss = F.cross_entropy(logits.reshape(-1, 4), gold.view(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
