import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

torch.manual_seed(11)


def trips(n):
    legs = [torch.rand(int(k), 3) for k in torch.randint(2, 13, (n,))]
    fare = torch.stack([g[:, 0].sum() / 4 for g in legs])
    return pad_sequence(legs, batch_first=True), torch.tensor([len(g) for g in legs]), fare


class Fare(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(3, 16, batch_first=True)
        self.fc = nn.Linear(16, 1)

    def forward(self, x, lens):
        lens, order = lens.sort(descending=True)
        packed = pack_padded_sequence(x[order], lens, batch_first=True)
        _, (h, _) = self.rnn(packed)
        h = h[-1].index_select(0, order.argsort())
        return self.fc(h).squeeze(1)


model = Fare()
opt = torch.optim.Adam(model.parameters(), lr=0.02)
for i in range(5):
    x, lens, fare = trips(9)
    loss = nn.functional.smooth_l1_loss(model(x, lens), fare)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(i, loss.item())
