import torch
from torch import nn


class SignReader(nn.Module):
    def __init__(self, joints, glosses):
        super().__init__()
        self.lstm = nn.LSTM(joints * 2, 11, batch_first=True, bidirectional=True)
        self.gloss = nn.Linear(22, glosses + 1)

    def forward(self, pose):
        out, _ = self.lstm(pose.flatten(2))
        return self.gloss(out).log_softmax(2)


torch.manual_seed(57)
net, ctc = SignReader(5, 8), nn.CTCLoss(zero_infinity=True)
opt = torch.optim.Adam(net.parameters(), 0.01)
for _ in range(4):
    pose, sentence = torch.randn(3, 16, 5, 2), torch.randint(1, 9, (3, 4))
    logp = net(pose)
    n, t, c = logp.shape
    logp = logp.view(t, n, c)
    loss = ctc(logp, sentence, torch.full((n,), t), torch.tensor([4, 3, 4]))
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"{loss.item():.4f}")
