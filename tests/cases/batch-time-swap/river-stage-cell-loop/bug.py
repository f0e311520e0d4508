import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset


class Runoff(nn.Module):
    def __init__(self, n_forcings, units=12):
        super().__init__()
        self.cell = nn.LSTMCell(n_forcings, units)
        self.gauge = nn.Linear(units, 1)

    def forward(self, forcings):
        state, stages = None, []
        for today in forcings.unbind(0):
            state = self.cell(today, state)
            stages.append(self.gauge(state[0]))
        return torch.stack(stages, dim=0)


def main():
    torch.manual_seed(9)
    catchments, days = 32, 21
    weather = torch.rand(catchments, days, 4)
    stage = (weather[..., :1] - 0.5).cumsum(dim=1)
    batches = DataLoader(TensorDataset(weather, stage), batch_size=8)
    net = Runoff(4)
    sgd = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
    for w, s in batches:
        err = F.smooth_l1_loss(net(w), s)
        sgd.zero_grad()
        err.backward()
        sgd.step()
        print(round(err.item(), 4))


if __name__ == "__main__":
    main()
