import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(10)
V, BEAM = 12, 2
emb, lstm, head = nn.Embedding(V, 8), nn.LSTM(8, 16, num_layers=2, batch_first=True), nn.Linear(16, V)
opt = torch.optim.Adam(nn.ModuleList([emb, lstm, head]).parameters(), lr=0.05)

for _ in range(5):
    words = (torch.randint(V, (6, 1)) + torch.arange(9)) % V
    logits = head(lstm(emb(words[:, :-1]))[0])
    loss = F.cross_entropy(logits.transpose(1, 2), words[:, 1:])
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"trained to {loss.item():.3f}")

with torch.no_grad():
    hyps, scores, state = torch.tensor([[3]]), torch.zeros(1), None
    for _ in range(6):
        out, state = lstm(emb(hyps[:, -1:]), state)
        total = scores[:, None] + head(out[:, 0]).log_softmax(-1)
        scores, flat = total.view(-1).topk(BEAM)
        parent = flat // V
        hyps = torch.cat([hyps[parent], (flat % V)[:, None]], dim=1)
        state = tuple(s.index_select(1, parent) for s in state)
print(hyps[scores.softmax(0).argmax()].tolist())
