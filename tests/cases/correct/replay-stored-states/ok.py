import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

LAYERS, WIDTH = 2, 10
torch.manual_seed(11)
core = nn.GRU(4, WIDTH, LAYERS, batch_first=True)
head = nn.Linear(WIDTH, 1)
opt = torch.optim.Adam([*core.parameters(), *head.parameters()], lr=0.01)

segments, h = [], torch.zeros(LAYERS, 1, WIDTH)
for _ in range(8):
    obs = torch.randn(9, 4)
    segments.append({"obs": obs, "ret": obs[:, :1].cumsum(0), "h": h[:, 0]})
    with torch.no_grad():
        _, h = core(obs[None], h)

for seg in DataLoader(segments, batch_size=2, shuffle=True):
    h0 = seg["h"].transpose(0, 1).contiguous()
    with torch.no_grad():
        _, warm = core(seg["obs"][:, :3], h0)
    out, _ = core(seg["obs"][:, 3:], warm)
    loss = F.huber_loss(head(out), seg["ret"][:, 3:])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
