"""`--fix` breaks no other use of a layer: in another branch, under another option, or in another file."""

import pytest
from click.testing import CliRunner

from rnnguard.cli import main

MODEL = """\
import torch
class Net(torch.nn.Module):
    def __init__(self, pool="last"):
        super().__init__()
        self.gru, self.pool = torch.nn.GRU(3, 8), pool
    def forward(self, x):
        return self.gru(x)[0][:, -1]
"""
TRAIN = """\
import argparse, torch
from model import Net
parser = argparse.ArgumentParser()
parser.add_argument("--pool", default="last")
args = parser.parse_args()
net = Net(args.pool)
for x in torch.utils.data.DataLoader(torch.randn(8, 7, 3), 4, shuffle=True):
    torch.nn.functional.mse_loss(net(x), torch.zeros(4, 8)).backward()
"""
RETURN = "        return self.gru(x)"
SWAPPED_AGAIN = "batch_size, seq_len = 4, 7\nx = torch.randn(seq_len, batch_size, 3)\n"


@pytest.fixture
def fix(shell, monkeypatch):
    """Gives what `lint --fix` says, and model.py after it."""
    monkeypatch.chdir(shell.folder)

    def run(model=MODEL, train=TRAIN, other=None):
        for name, source in {"model.py": model, "train.py": train, "other.py": other}.items():
            if source:
                shell.write(name, source)
        done = CliRunner().invoke(main, ["lint", "--fix", "train.py", "model.py"], catch_exceptions=False)
        return done.stdout + done.stderr, (shell.folder / "model.py").read_text(encoding="utf-8")

    return run


def with_branch(branch):
    return MODEL.replace(RETURN, f'        if self.pool == "state":\n            {branch}\n{RETURN}')


def test_a_branch_that_is_right_stays_right(fix):
    model = with_branch("return self.gru(x.transpose(0, 1))[1][-1]")
    assert fix(model)[1] == model.replace("gru(x)[0]", "gru(x.transpose(0, 1))[0].transpose(0, 1)")


def test_a_branch_with_the_same_mistake_is_repaired_too(fix):
    model = with_branch("return self.gru(x)[1][-1]")
    assert fix(model)[1] == model.replace("GRU(3, 8)", "GRU(3, 8, batch_first=True)")


def test_a_branch_that_transposes_in_a_helper_is_followed(fix):
    model = (
        with_branch("return self.gru(self.turned(x))[1][-1]")
        + "    def turned(self, x):\n        return x.transpose(0, 1)\n"
    )
    said, after = fix(model)
    assert after == model and "with the edit, model.py:8 got RG101" in said


def test_a_method_that_nothing_calls_is_followed(fix):
    model = MODEL + "    def stream(self, x):\n        seq_len, batch_size, _ = x.shape\n        return self.gru(x)\n"
    said, after = fix(model)
    assert after == model and "with the edit, model.py:10 got RG101" in said


def test_an_option_that_transposes_the_data_is_followed(fix):
    train = TRAIN.replace(
        "    torch.nn.func", '    if args.pool == "state":\n        x = x.transpose(0, 1)\n    torch.nn.func'
    )
    said, after = fix(train=train)
    assert after == MODEL and "model.py:7 got RG101" in said


def test_a_state_that_another_branch_needs_keeps_its_size(fix):
    model = with_branch("return self.small(x, h)[1][-1]").replace("(x)[0]", "(x, h)[0]")
    model = model.replace(
        "GRU(3, 8), pool",
        "GRU(3, 8, 2, batch_first=True), pool\n        self.small = torch.nn.GRU(3, 8, batch_first=True)",
    )
    model = model.replace("        if self", "        h = torch.zeros(1, 4, 8)\n        if self")
    said, after = fix(model)
    assert after == model and "model.py:10 got RG202" in said


@pytest.mark.parametrize(
    "other",
    [
        f"import torch, model\n{SWAPPED_AGAIN}model.Net()(x)",
        "from model import Net\nclass Wide(Net):\n    def encode(self, x):\n        return self.gru(x.transpose(0, 1))",
        "from model import Net\ndef states(net, x):\n    return net.gru(x.unsqueeze(1))",
    ],
)
def test_a_file_that_imports_the_model_is_read_too(fix, other):
    said, after = fix(other=other)
    assert after == MODEL and "not fixed" in said


def test_another_models_layer_of_the_same_name_does_not_count(fix):
    other = "from model import Net\n" + MODEL.replace("Net", "Own").replace("gru(x)", "gru(x.transpose(0, 1))")
    assert "batch_first=True" in fix(other=other)[1]


@pytest.mark.parametrize("earlier", [False, True], ids=["another script", "a smoke test"])
def test_lint_offers_no_edit_against_what_training_shows(fix, earlier):
    right = MODEL.replace("GRU(3, 8)", "GRU(3, 8, batch_first=True)")
    wrong = f"{SWAPPED_AGAIN}Net()(x)\n"
    train = TRAIN.replace("net = ", wrong + "net = ") if earlier else TRAIN
    said, after = fix(
        right + ("" if earlier else "if __name__ == '__main__':\n    " + wrong.replace("\n", "; ")), train
    )
    assert "RG101" in said and "fix:" not in said and "GRU(3, 8, batch_first=True)" in after


def test_run_repairs_a_swap_though_another_mistake_still_ends_the_program(shell):
    shell.write("model.py", MODEL)
    shell.write("train.py", TRAIN + "torch.nn.LSTM(3, 8, batch_first=True)(x, torch.zeros(1, 4, 8))\n")
    done = shell.rnnguard("run", "--fix", "train.py")
    assert done.returncode == 1 and "RG204 at train.py:9 has no safe edit" in done.stderr
    assert "batch_first=True" in (shell.folder / "model.py").read_text(encoding="utf-8")
