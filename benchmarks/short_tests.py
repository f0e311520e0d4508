"""Short tests such as a library has, for `plugin.py` to time. Each builds a small model, and uses it a few times."""

import time

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
pytestmark = pytest.mark.parametrize("repeat", range(12))


@pytest.fixture(autouse=True)
def timed(record_property):
    start = time.process_time()
    yield
    record_property("seconds", time.process_time() - start)


def fit(model, steps):
    optimizer = torch.optim.Adam(model.parameters())
    for x, y in DataLoader(TensorDataset(torch.randn(10 * steps, 24, 5), torch.randn(10 * steps, 5)), 10, shuffle=True):
        loss = F.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss.isfinite()


class Whole(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(5, 12, 2, batch_first=True), nn.Linear(12, 5)

    def forward(self, x):
        return self.head(self.gru(x)[0][:, -1])


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(5, 16), nn.Linear(16, 5)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2)

    def forward(self, x):
        return self.head(self.encoder(self.embed(x)).mean(1))


class Stepping(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.decay, self.head = nn.LSTMCell(5, 12), nn.Linear(5, 12), nn.Linear(12, 5)

    def forward(self, x):
        h = c = x.new_zeros(len(x), 12)
        for t in range(x.size(1)):
            h, c = self.cell(x[:, t], (h * torch.exp(-self.decay(x[:, t]).relu()), c))
        return self.head(h)


@pytest.mark.parametrize("steps", [3, 20])
@pytest.mark.parametrize("kind", [Whole, Attending, Stepping])
def test_fit_and_predict(kind, steps, repeat):
    model = kind()
    fit(model, steps)
    with torch.no_grad():
        assert model.eval()(torch.randn(10, 24, 5)).shape == (10, 5)
