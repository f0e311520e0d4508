import torch
import torch.nn as nn

V, BEAM = 11, 2
torch.manual_seed(26)
emb, rnn, head = nn.Embedding(V, 8), nn.LSTM(8, 16, num_layers=2, batch_first=True), nn.Linear(16, V)
opt = torch.optim.Adam(nn.ModuleList([emb, rnn, head]).parameters(), lr=0.03)

for _ in range(5):
    text = (torch.randint(V, (6, 1)) + torch.arange(9)) % V
    logits = head(rnn(emb(text[:, :-1]))[0])
    loss = nn.functional.cross_entropy(logits.reshape(-1, V), text[:, 1:].reshape(-1))
    opt.zero_grad()
    loss.backward()
    opt.step()
print(f"final loss {loss.item():.3f}")


@torch.no_grad()
def beam_search(prefix, n_new):
    beams, scores = prefix[None], torch.zeros(1)
    y, state = rnn(emb(beams))
    for _ in range(n_new):
        total = scores[:, None] + head(y[:, -1]).log_softmax(-1)
        scores, flat = total.view(-1).topk(BEAM)
        parent, token = flat // V, flat % V
        beams = torch.cat([beams[parent], token[:, None]], dim=1)
        state = tuple(s.index_select(1, parent) for s in state)
        y, state = rnn(emb(token)[:, None], state)
    return beams[0].tolist()


print(beam_search(torch.tensor([3, 4, 5]), 5))
