import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

torch.manual_seed(41)
traces = []
for n in torch.randint(6, 13, (16,)).tolist():
    events = torch.randint(1, 20, (n,))
    traces.append({"events": events, "alert": (events.cummax(0).values > 17).long()})


def merge(rows):
    return {
        "events": pad_sequence([r["events"] for r in rows]),
        "alert": pad_sequence([r["alert"] for r in rows], padding_value=-100),
    }


class Watchdog(nn.Module):
    def __init__(self):
        super().__init__()
        self.key = nn.Embedding(20, 8)
        self.gru = nn.GRU(8, 14, batch_first=True)
        self.flag = nn.Linear(14, 2)

    def forward(self, events, alert):
        seen, _ = self.gru(self.key(events))
        return F.cross_entropy(self.flag(seen).flatten(0, 1), alert.flatten())


dog = Watchdog()
opt = torch.optim.Adam(dog.parameters(), 0.02)
for batch in DataLoader(traces, batch_size=4, collate_fn=merge):
    loss = dog(**batch)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
