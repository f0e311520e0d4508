import numpy as np
import torch
import torch.nn as nn
from torch.nn.utils import rnn as R
from torch.utils.data import DataLoader

np.random.seed(6)
torch.manual_seed(6)
stays = []
for _ in range(32):
    s = np.random.randn(4).astype("float32")
    v = np.random.randn(np.random.randint(3, 15), 5).astype("float32")
    stays.append({"static": s, "vitals": v, "y": float(s[0] + v[-1, 0] > 0)})


def collate(b):
    return (R.pad_sequence([torch.from_numpy(p["vitals"]) for p in b], batch_first=True),
            torch.tensor([len(p["vitals"]) for p in b]),
            torch.from_numpy(np.stack([p["static"] for p in b])),
            torch.tensor([p["y"] for p in b]))


net = nn.ModuleDict({"init": nn.Linear(4, 12), "gru": nn.GRU(5, 12, batch_first=True), "risk": nn.Linear(12, 1)})
opt = torch.optim.Adam(net.parameters(), lr=0.01)
for vitals, hours, static, y in DataLoader(stays, batch_size=8, collate_fn=collate):
    ix = torch.argsort(hours, descending=True)
    vitals, hours, y = vitals[ix], hours[ix], y[ix]
    h0 = torch.tanh(net["init"](static)).unsqueeze(0)
    _, h = net["gru"](R.pack_padded_sequence(vitals, hours, batch_first=True), h0)
    loss = nn.functional.binary_cross_entropy_with_logits(net["risk"](h[0])[:, 0], y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"bce={loss.item():.5f}")
