import torch
import torch.nn as nn
import torch.nn.functional as F

WAYS, SHOTS, QUERIES, POINTS = 3, 4, 2, 12


class StrokeEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(2, 10, num_layers=2, batch_first=True)

    def forward(self, strokes):
        return self.rnn(strokes)[1].mean(dim=0)


def draw(templates, copies):
    base = templates.repeat_interleave(copies, dim=0)
    return base + 0.5 * torch.randn_like(base)


torch.manual_seed(214)
encoder = StrokeEncoder()
opt = torch.optim.Adam(encoder.parameters(), lr=0.01)
for episode in range(4):
    templates = torch.randn(WAYS, POINTS, 2)
    z = encoder(torch.cat([draw(templates, SHOTS), draw(templates, QUERIES)], dim=0))
    prototypes = z[:WAYS * SHOTS].reshape(WAYS, SHOTS, -1).mean(1)
    distance = (z[WAYS * SHOTS:, None] - prototypes[None]).pow(2).sum(-1)
    loss = F.cross_entropy(-distance, torch.arange(WAYS * QUERIES) // QUERIES)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(episode, f"{loss.item():.4f}")
