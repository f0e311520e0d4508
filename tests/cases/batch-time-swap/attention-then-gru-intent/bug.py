import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class IntentModel(nn.Module):
    def __init__(self, vocab, dim, intents):
        super().__init__()
        self.tok = nn.Embedding(vocab, dim)
        self.mha = nn.MultiheadAttention(dim, num_heads=2)
        self.norm = nn.LayerNorm(dim)
        self.gru = nn.GRU(dim, 20, batch_first=True)
        self.cls = nn.Linear(20, intents)

    def forward(self, ids):
        e = self.tok(ids).transpose(0, 1)
        mixed, _ = self.mha(e, e, e, need_weights=False)
        states, _ = self.gru(self.norm(e + mixed))
        return self.cls(states.mean(0))


def main():
    torch.manual_seed(2)
    utterances = torch.randint(60, (40, 11))
    intents = utterances[:, 0] % 5
    loader = DataLoader(TensorDataset(utterances, intents), batch_size=8, shuffle=True)
    net = IntentModel(60, 16, 5)
    opt = torch.optim.AdamW(net.parameters(), lr=5e-3)
    xent = nn.CrossEntropyLoss()
    for ids, intent in loader:
        opt.zero_grad()
        loss = xent(net(ids), intent)
        loss.backward()
        opt.step()
        print(f"loss={loss.item():.4f}")


if __name__ == "__main__":
    main()
