import torch
import torch.nn as nn

torch.manual_seed(15)
batch_size, seq_len, n_axes, n_hidden = 6, 9, 3, 16


def recordings():
    label = torch.randint(0, n_axes, (batch_size,))
    x = torch.randn(batch_size, seq_len, n_axes)
    return x + nn.functional.one_hot(label, n_axes)[:, None, :], label


cell = nn.GRUCell(n_axes, n_hidden)
readout = nn.Linear(n_hidden, n_axes)
opt = torch.optim.SGD(list(cell.parameters()) + list(readout.parameters()), lr=0.2, momentum=0.9)

h = torch.zeros(batch_size, n_hidden)
history = []
for step in range(6):
    x, label = recordings()
    h = torch.zeros_like(h)
    for t in range(seq_len):
        h = cell(x[:, t], h)
    loss = nn.functional.cross_entropy(readout(h), label)
    opt.zero_grad()
    loss.backward()
    opt.step()
    history.append(loss.item())
print("mean loss", sum(history) / len(history))
