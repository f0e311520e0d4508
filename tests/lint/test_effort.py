"""How much work a program costs, counted and not timed, and that the work which is saved hid no mistake."""

import textwrap
from collections import Counter

import pytest

from rnnguard.lint.interpreter import calls
from rnnguard.lint.project.sources import Unit


@pytest.fixture
def readings(monkeypatch):
    """How often the body of each function is read."""
    counts, run = Counter(), calls._run

    def counted(machine, function, call):
        counts[function.name] += 1
        return run(machine, function, call)

    monkeypatch.setattr(calls, "_run", counted)
    return counts


WORK = "work = 1; " * 750  # 1,500 steps


def program(script, mark=""):
    return f"""
class Data(Dataset):
    def __getitem__(self, index):
        return torch.zeros(20, 3)
class Model(nn.Module):
    def __init__(self):
        self.gru = nn.GRU(3, 8, batch_first=True)
    def forward(self, x, h=None):
        {WORK}
        return self.gru(x, h){mark}
model, loader = Model(), DataLoader(Data(), batch_size=4, shuffle=True)
{textwrap.dedent(script)}
"""


def nested(depth, body):
    loops = "".join(f"{' ' * at}for turn{at} in range(100):\n" for at in range(depth))
    return f"{loops}{' ' * depth}{body}"


def test_the_loops_around_a_large_model_do_not_multiply_the_work(linter, readings):
    linter.check(program(nested(6, "for x in loader: model(x)")))
    assert readings == {"__init__": 1, "__getitem__": 2, "forward": 2}


def test_a_loop_that_carries_a_state_is_read_in_the_next_epoch_too(linter, readings):
    linter.check(program("h = None\n" + nested(1, "for x in loader: _, h = model(x, h)"), mark="  # RG208"))
    assert readings["__getitem__"] > 2


@pytest.mark.parametrize("choosing", ["for each in models:", "for at in range(5):\n each = models[at]"])
def test_the_same_loop_is_read_for_each_model(linter, choosing):
    script = f"""
class Other(nn.Module):
    def __init__(self):
        self.gru = nn.GRU(3, 8)
    def forward(self, x):
        return self.gru(x)  # RG101
def train(net):
    for epoch in range(10):
        for x in loader:
            net(x)
models = [model, Other(), model, model, model]
{choosing}
 train(each)
"""
    linter.check(program(script))


def test_each_phase_of_an_epoch_is_read(linter):
    script = """
        wide = DataLoader(TensorDataset(torch.zeros(40, 20, 5)), batch_size=4)
        for epoch in range(10):
            for phase in ("train", "test"):
                for x in loader if phase == "train" else wide:
                    if phase == "train":
                        model(x)
                    else:
                        model(x[0])
    """
    linter.check(program(script, mark="  # RG104"))


def test_a_run_that_only_learns_ranks_reads_one_turn_of_each_loop(linter, readings):
    linter.check(f"""
gru = nn.GRU(3, 8, batch_first=True)
def step(x):
    batch_size, seq_len, _ = x.shape
    gru(x.permute(1, 0, 2))  # RG101
{nested(3, "step(load())")}
""")
    assert readings["step"] == 1 + 3**3


def test_a_routine_is_not_read_again_once_its_model_is_not(linter, readings):
    script = f"def evaluate():\n    for x in loader: model(x)\n{'evaluate(); ' * 20}"
    linter.check(program(script))
    assert readings["evaluate"] == 2


def test_a_routine_that_never_comes_to_its_layer_is_not_read_without_end(linter, readings):
    script = f"def evaluate():\n    {WORK}\n    out_of_sight(Model)\n{'evaluate(); ' * 20}"
    linter.check(program(script))
    assert readings["evaluate"] == 2 * 2  # the script is run again, with the rank of the model's input


def test_what_builds_a_model_is_read_each_time(linter):
    script = f"def build():\n    {WORK}\n    return Model()\nbuild(); build()\nbuild()(torch.zeros(4, 20, 5))"
    linter.check(program(script, mark="  # RG104"))


def test_next_asks_an_iterator_once(linter, readings):
    linter.check("""
        class Batches:
            def __iter__(self):
                return self
            def __next__(self):
                return torch.zeros(7, 4, 5)
        nn.GRU(3, 8)(next(Batches()))  # RG104
    """)
    assert readings["__next__"] == 1


def test_in_a_large_project_a_file_that_only_imports_a_model_is_not_parsed(linter, monkeypatch):
    monkeypatch.setattr("rnnguard.lint.linter.MAX_CHARACTERS_PARSED_IN_FULL", 0)
    parsed, parse = [], Unit.parse
    monkeypatch.setattr(Unit, "parse", lambda unit: parsed.append(unit.path.name) or parse(unit))
    linter.findings({"model.py": linter.prelude + program(""), "exports.py": "from model import Model"})
    assert parsed == ["model.py"]


def test_a_costly_loop_that_calls_no_layer_is_read_in_its_first_and_last_turn(linter, readings):
    linter.check(f"def prepare():\n    {WORK}\n{nested(1, 'prepare(); prepare()')}\nnn.GRU(3, 8)(torch.zeros(7, 4, 3))")
    assert readings["prepare"] == 2 * 2


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("for width in (3, 3, 5): model(torch.zeros(4, 20, width))", "line 13: this call was not read every time"),
        (
            "for epoch in range(9):\n for x in loader: model(x if epoch != 1 else x[..., :2])",
            "line 14: this loop was not read again",
        ),
        (
            f"for turn in range(9):\n {WORK * 2}\n if turn == 1: model.gru(torch.zeros(4, 20, 5))",
            "line 13: the second turn of this long loop",
        ),
        (
            f"def slow(net):\n {WORK * 3}\n net(torch.zeros(4, 20, 5))\nslow(model)",
            "line 16: this call was given up",
        ),
        (
            "".join(f"def f{n}(net): f{n + 1}(net)\n" for n in range(30)) + "f0(model)",
            "line 36: this call was not read, because it is nested",
        ),
    ],
    ids=lambda each: each[:20],
)
def test_what_a_shortcut_leaves_out_is_in_the_summary(linter, script, reason):
    results = linter.results(linter.prelude + program(script))
    assert not results.findings and results.fails(strict=True)
    assert any(each.reason.startswith(reason) for each in results.coverage.skipped), results.coverage.skipped


def test_a_short_program_takes_no_shortcut(linter):
    source = program(nested(2, "for x in loader: model(x)")).replace(WORK, "")
    assert not linter.results(linter.prelude + source).fails(strict=True)
