import torch
import torch.nn as nn
import torch.nn.functional as F


class Gait(nn.Module):
    def __init__(self, hidden=7):
        super().__init__()
        self.hidden = hidden
        self.gru = nn.GRU(3, hidden, bidirectional=True, batch_first=True)
        self.stance = nn.Linear(2 * hidden, 1)

    def forward(self, accel):
        h0 = accel.new_zeros(2, accel.size(0), self.hidden)
        out, _ = self.gru(accel, h0)
        return self.stance(out).squeeze(2)


torch.manual_seed(63)
gait = Gait()
opt = torch.optim.Adam(gait.parameters(), 0.02)
for accel in torch.randn(15, 20, 3).split(5):
    loss = F.binary_cross_entropy_with_logits(gait(accel), accel[..., 2].gt(0).float())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
