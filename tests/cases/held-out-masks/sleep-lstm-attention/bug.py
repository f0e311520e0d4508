import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(18)
signals = torch.randn(24, 15, 6)
stages = signals[:, :, :4].cumsum(1).argmax(2)


class Stager(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.lstm = nn.LSTM(6, width // 2, batch_first=True, bidirectional=True)
        self.attn = nn.MultiheadAttention(width, 2)
        self.norm = nn.LayerNorm(width)
        self.fc = nn.Linear(width, 4)

    def forward(self, x):
        h, _ = self.lstm(x)
        ctx, _ = self.attn(h, h, h, need_weights=False)
        return self.fc(self.norm(h + ctx))


def main():
    model = Stager()
    opt = torch.optim.AdamW(model.parameters(), lr=0.01)
    for x, y in DataLoader(TensorDataset(signals, stages), batch_size=6, shuffle=True):
        loss = nn.functional.cross_entropy(model(x).flatten(0, 1), y.flatten())
        opt.zero_grad()
        loss.backward()
        opt.step()
        print(f"loss {loss.item():.5f}")


if __name__ == "__main__":
    main()
