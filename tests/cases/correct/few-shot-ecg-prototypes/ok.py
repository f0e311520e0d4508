import torch
import torch.nn as nn

WAYS, SHOTS, QUERIES, SAMPLES = 3, 4, 2, 20


def episode():
    freq = torch.rand(WAYS, 1, 1) + 0.2
    beats = torch.sin(freq * torch.arange(SAMPLES)) + 0.2 * torch.randn(WAYS, SHOTS + QUERIES, SAMPLES)
    return beats.reshape(-1, SAMPLES, 1)


class BeatEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(1, 9, batch_first=True, bidirectional=True)

    def forward(self, beats):
        y, _ = self.gru(beats)
        return torch.cat([y[:, -1, :9], y[:, 0, 9:]], dim=1)


torch.manual_seed(33)
encoder = BeatEncoder()
opt = torch.optim.Adam(encoder.parameters(), lr=0.01)
labels = torch.arange(WAYS).repeat_interleave(QUERIES)
for i in range(4):
    z = encoder(episode()).view(WAYS, SHOTS + QUERIES, -1)
    prototypes = z[:, :SHOTS].mean(1)
    dist = torch.cdist(z[:, SHOTS:].reshape(WAYS * QUERIES, -1), prototypes)
    loss = nn.functional.cross_entropy(-dist, labels)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(f"episode {i}: {loss.item():.4f}")
