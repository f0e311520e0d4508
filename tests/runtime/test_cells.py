"""Under `%load_ext rnnguard`, a later cell takes no finding back, unless the mistake was repaired."""

import linecache
from itertools import count

import pytest
from programs import NAMES

from rnnguard import ipython_extension
from rnnguard.runtime import notebook_axes
from rnnguard.runtime.session import session

MODEL = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.fc = nn.LSTM(1, 8), nn.Linear(8, 1)
    def forward(self, x):
        return self.fc(self.lstm(x)[0][:, -1])
model = Model()
"""
TRAIN = """
batch_size, seq_len = 6, 4
F.mse_loss(model(torch.ones(batch_size, seq_len, 1)), torch.ones(batch_size, 1)).backward()
"""
FORECAST = """
with torch.no_grad():
    for day in range(10):
        model(torch.ones(1, 4, 1))
"""
RIGHT = MODEL.replace("LSTM(1, 8)", "LSTM(1, 8, batch_first=True)")
_cells = count()


@pytest.fixture
def run(capsys):
    """Runs cells, and gives what appears under the last."""
    extension, names = ipython_extension._Extension(), dict(NAMES)

    def run(*sources):
        for source in sources:
            capsys.readouterr()
            path = f"<cell {next(_cells)}>"
            linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
            exec(compile(source, path, "exec"), names)
            extension.after_cell(None)
        return capsys.readouterr().err

    yield run
    extension.close()


@pytest.mark.parametrize(
    "later",
    [
        [FORECAST],
        ["1 + 1", "model(torch.ones(3, 5, 1))"],
        ["model = Model()", FORECAST],
        ["other = nn.GRU(1, 1)\nother(torch.ones(2, 3, 1))[0].sum().backward()\n" + FORECAST],
    ],
)
def test_a_finding_stands(run, later):
    assert "RG101" in run(MODEL, TRAIN)
    headline, reminder, *_ = run(*later).splitlines()
    assert headline.startswith("rnnguard: 1 finding") and "still stands" in reminder and "RG101" in reminder


def test_a_mistake_in_the_loss_stands_until_training_is_right(run):
    assert "RG303" in run(RIGHT, "((model(torch.ones(6, 4, 1)) - torch.ones(6)) ** 2).mean().backward()")
    assert "RG303" in run(FORECAST)
    assert run(TRAIN).startswith("rnnguard: no findings\n") and "RG303" not in run(FORECAST)


def test_a_finding_that_is_made_again_counts_once(run):
    shown = run(MODEL, TRAIN, TRAIN)
    assert "rnnguard: 1 finding\n" in shown and "still stands" not in shown


@pytest.mark.parametrize(
    "repair",
    [
        RIGHT,
        "model.lstm.batch_first = True",
        "model.lstm = nn.LSTM(1, 8, batch_first=True)",
        "Model.forward = lambda self, x: self.fc(self.lstm(x.transpose(0, 1))[0][-1])\n" + TRAIN,
    ],
)
def test_a_repaired_model_is_clean(run, repair):
    assert "RG101" in run(MODEL, TRAIN)
    shown = run(repair) + run(FORECAST) + run(TRAIN)
    assert "RG101" not in shown and "rnnguard: no findings\n" in shown


@pytest.mark.parametrize("scale", [1, 2])
def test_generation_is_checked_against_an_earlier_cell(run, scale):
    training = """
embed, gru, head = nn.Embedding(9, 4), nn.GRU(4, 6, batch_first=True), nn.Linear(6, 9)
text = torch.randint(9, (3, 8))
F.cross_entropy(head(gru(embed(text[:, :-1]))[0]).mT, text[:, 1:]).backward()
"""
    generating = f"""
state = None
with torch.no_grad():
    for token in text.T[:3]:
        out, state = gru(embed(token[:, None]) * {scale}, state)
        head(out).argmax(-1)
"""
    said = run(training, "pass", generating)
    assert (said.count("RG701"), "generation agrees" in said) == (scale - 1, scale == 1)


def test_the_axes_that_are_kept_do_not_grow(run, monkeypatch):
    monkeypatch.setattr(notebook_axes, "name_in_kernel", str)
    monkeypatch.setattr(notebook_axes, "MOST_CELLS", 5)
    sizes = []
    for cells in ([RIGHT, TRAIN], [RIGHT, TRAIN] * 5, *([f"torch.ones({n}, {m})" for n in range(9)] for m in (1, 2))):
        run(*cells)
        sizes.append(len(session.axes_log._layouts))
    assert sizes[0] == sizes[1] > 0 and sizes[2:] == [5, 5]
