"""`--fix`, `--diff`, `--add-ignore` and `--show-axes`."""

import json
import os
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rnnguard.cli import main
from rnnguard.cli.fixing.draft import Draft, Refused
from rnnguard.report.errors import UsageError
from rnnguard.report.finding import Edit, Location

SWAPPED = """\
import torch
batch_size, seq_len = 4, 7
名 = torch.randn(batch_size, seq_len, 3); gru = torch.nn.GRU(3, 5)  # 注释
out, _ = gru(名)
"""
REPAIRED = SWAPPED.replace("GRU(3, 5)", "GRU(3, 5, batch_first=True)")


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: CliRunner().invoke(main, ["lint", *arguments], **options)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "a.py").write_text(SWAPPED, encoding="utf-8")
    return tmp_path / "a.py"


def text(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("encoding", "heading", "line_end"),
    [("utf-8", "", "\n"), ("utf-8-sig", "", "\r\n"), ("gbk", "# coding: gbk\n\f\n", "\r\n"), ("utf-8", "", "\r")],
)
def test_only_the_edit_changes_and_only_once(lint, script, encoding, heading, line_end):
    def encoded(source):
        return (heading + source).rstrip().replace("\n", line_end).encode(encoding)

    script.write_bytes(encoded(SWAPPED))
    script.chmod(0o754)
    first, second = lint("--fix"), lint("--fix")
    assert (first.exit_code, second.exit_code) == (0, 0)
    assert "fixed 1 finding in a.py" in first.stderr and "train again" in first.stderr
    assert "fixed" not in second.stderr
    assert script.read_bytes() == encoded(REPAIRED)
    assert script.stat().st_mode & 0o777 == 0o754
    assert os.listdir() == ["a.py"]


def test_a_diff_changes_nothing(lint, script):
    done = lint("--diff")
    assert done.exit_code == 1
    assert [line for line in done.stdout.splitlines() if line[0] in "+-"] == [
        "--- a.py",
        "+++ a.py",
        "-" + SWAPPED.splitlines()[2],
        "+" + REPAIRED.splitlines()[2],
    ]
    assert text(script) == SWAPPED


def test_a_link_stays_a_link(lint, script, tmp_path):
    (tmp_path / "link.py").symlink_to(script)
    lint("--fix", "link.py")
    assert (tmp_path / "link.py").is_symlink() and text(script) == REPAIRED


def test_an_installed_package_is_never_changed(lint, script, tmp_path):
    (tmp_path / "site-packages").mkdir()
    installed = script.rename(tmp_path / "site-packages" / "a.py")
    done = lint("--fix", str(installed))
    assert done.exit_code == 1 and "belongs to an installed package" in done.stderr
    assert text(installed) == SWAPPED


@pytest.mark.parametrize("reason", ["is read-only", "has a hard link"])
def test_a_protected_file_is_never_changed(lint, script, tmp_path, reason):
    if reason == "is read-only":
        script.chmod(0o444)
    else:
        (tmp_path / "backup.txt").hardlink_to(script)
    done = lint("--fix")
    assert done.exit_code == 1 and f"a.py {reason}" in done.stderr
    assert text(script) == SWAPPED


def test_an_edit_that_moves_the_mistake_is_refused_and_the_others_are_made(lint, script, tmp_path):
    pooled = SWAPPED + "torch.nn.functional.mse_loss(_.sum(0), torch.zeros(7, 5))\n"
    (tmp_path / "b.py").write_text(pooled, encoding="utf-8")
    done = lint("--fix")
    assert done.exit_code == 1
    assert "not fixed, and left as it was: RG101 at b.py:4" in done.stderr
    assert (text(script), text(tmp_path / "b.py")) == (REPAIRED, pooled)


def test_a_mistake_that_the_first_one_hid_is_repaired_with_it(lint, script):
    loss = "torch.nn.functional.cross_entropy(out{}, torch.randint(5, (batch_size, seq_len)))\n"
    script.write_text(SWAPPED + loss.format(""), encoding="utf-8")
    assert lint("--fix").exit_code == 0
    assert text(script) == REPAIRED + loss.format(".movedim(-1, 1)")


def test_what_may_only_follow_from_an_unrepaired_swap_is_left(lint, script):
    source = SWAPPED.replace("GRU(3, 5)", "GRU(3, 5, batch_first=bool(0))")
    source += "torch.nn.GRU(5, 5, batch_first=True)(out, torch.zeros(4, 1, 5))\n"
    apart = "torch.nn.GRU(3, 5, batch_first=True)(名.tanh(), torch.zeros({}, 5))\n"
    script.write_text(source + apart.format("4, 1"), encoding="utf-8")
    assert "RG201 at a.py:5; it may only follow from RG101 at a.py:4" in lint("--fix").stderr
    assert text(script) == source + apart.format("1, 4")


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        ("F.cross_entropy(head(out[:, -1]).softmax(1), y)", "RG304"),
        ("F.cross_entropy(head(out[:, -1]), y)", "RG601"),  # which shows only after the repair
    ],
)
def test_an_independent_mistake_does_not_hold_up_a_repair(lint, script, rest, code):
    sizes = (7, 5, 4, 2) if code == "RG601" else None
    data = f"nn.utils.rnn.pad_sequence([torch.randn(n, 3) for n in {sizes}], True)" if sizes else "名"
    source = SWAPPED.replace("gru(名)", f"gru({data})").replace("torch\n", "torch; from torch import nn\n", 1)
    source += f"F, head, y = nn.functional, nn.Linear(5, 2), torch.randint(2, (4,))\n{rest}\n"
    script.write_text(source, encoding="utf-8")
    done = lint("--fix")
    assert done.exit_code == 1 and "fixed 1 finding" in done.stderr and f"[{code}]" in done.stdout
    assert text(script) == source.replace("GRU(3, 5)", "GRU(3, 5, batch_first=True)")


@pytest.mark.parametrize("as_lines", [True, False])
@pytest.mark.parametrize("style", [{"indent": 1, "ensure_ascii": False}, {"separators": (",", ":")}])
def test_a_notebook_keeps_every_other_byte(lint, tmp_path, as_lines, style):
    def notebook(source):
        source = "%matplotlib inline\n" + source
        code = {"outputs": [{"source": "]"}], "cell_type": "code"}
        code["source"] = source.splitlines(keepends=True) if as_lines else source
        return json.dumps({"cells": [{"cell_type": "markdown", "source": SWAPPED}, code]}, **style).encode()

    (tmp_path / "a.ipynb").write_bytes(notebook(SWAPPED))
    assert "RG101 at a.ipynb:cell 2:4" in lint("--fix").stderr
    assert (tmp_path / "a.ipynb").read_bytes() == notebook(REPAIRED)


def test_newer_work_is_not_overwritten(script):
    edit = Edit(Location(str(script), 1, 13, 1, 13, "import torch"), ".nn")
    draft = Draft().edited([edit])
    script.write_text("import numpy\n")
    with pytest.raises(UsageError, match="changed while"):
        draft.write()
    with pytest.raises(Refused, match="does not hold the text"):
        Draft().edited([edit])
    assert text(script) == "import numpy\n"


def test_the_edit_is_in_json_and_sarif(lint, script):
    (edit,) = json.loads(lint("--output-format", "json").stdout)["findings"][0]["fix"]
    assert (edit["line"], edit["column"], edit["text"], edit["alters_model"]) == (3, 65, ", batch_first=True", True)
    (fix,) = json.loads(lint("--output-format", "sarif").stdout)["runs"][0]["results"][0]["fixes"]
    region = {"startLine": 3, "startColumn": 65, "endLine": 3, "endColumn": 65}
    replacement = {"deletedRegion": region, "insertedContent": {"text": ", batch_first=True"}}
    assert fix["artifactChanges"] == [{"artifactLocation": {"uri": "a.py"}, "replacements": [replacement]}]


@pytest.mark.parametrize(
    ("call", "ignored"),
    [
        ("gru(名)", "gru(名)  # rnnguard: ignore[RG101]"),
        ("gru(名)  # why", "gru(名)  # why  # rnnguard: ignore[RG101]"),
        ("gru(名)  # rnnguard: ignore[RG2]", "gru(名)  # rnnguard: ignore[RG2, RG101]"),
        ("gru(名), \\\n    1", "gru(名), \\\n    1  # rnnguard: ignore[RG101]"),
        ("gru(名), '''\n#'''", "gru(名), '''\n#'''  # rnnguard: ignore[RG101]"),
        ("gru(\n    名,\n)", "gru(\n    名,  # rnnguard: ignore[RG101]\n)"),
        ("gru(名, torch.zeros(1, 7, 9))", "gru(名, torch.zeros(1, 7, 9))  # rnnguard: ignore[RG101, RG205]"),
    ],
)
def test_added_comments_silence_every_finding(lint, script, call, ignored):
    script.write_text(SWAPPED.replace("gru(名)", call), encoding="utf-8")
    assert (lint("--add-ignore").exit_code, lint().exit_code) == (0, 0)
    assert text(script) == SWAPPED.replace("gru(名)", ignored)


@pytest.mark.parametrize(
    "arguments", ["--fix --add-ignore", "--fix -", "--diff --stdin-filename a.py", "--show-axes --output-format json"]
)
def test_options_that_do_not_go_together(lint, script, arguments):
    done = lint(*arguments.split(), input=SWAPPED)
    assert done.exit_code == 2 and done.stderr.startswith("Error: --")
    assert text(script) == SWAPPED


MODEL = """
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = torch.nn.GRU(3, 5)

        def forward(self, x):
            out, _ = self.gru(x)
            return out.sum(2)
"""
TRAIN = """
    import pathlib, sys, torch
    from model import Net
    batch_size, seq_len = 4, 7
    net = Net()
    net(torch.randn(batch_size, seq_len, 3))
    print("trained")
    pathlib.Path("best.pt").write_text(str(net.gru.batch_first))
"""


def test_axes_stand_beside_their_lines_in_both_commands(shell, lint):
    shell.write("model.py", MODEL)
    shell.write("train.py", TRAIN.replace("seq_len, 3))", "seq_len, 3).transpose(0, 1))"))
    expected = """\
model.py
 3 | class Net(torch.nn.Module):
 8 |     def forward(self, x):
 9 |         out, _ = self.gru(x)  # (time=7, batch=4, feature=5), (layers=1, batch=4, feature=5)
10 |         return out.sum(2)     # (time=7, batch=4)

"""
    assert expected in lint("--show-axes").stdout
    assert expected in shell.rnnguard("run", "--show-axes", "train.py").stderr


def test_run_repairs_an_imported_file_and_its_check_leaves_no_trace(shell):
    shell.write("model.py", MODEL)
    shell.write("train.py", TRAIN)
    done = shell.rnnguard("run", "--fix", "--output-format", "json", "train.py")
    document = json.loads(done.stderr)
    assert (done.returncode, done.stdout, document["findings"]) == (0, "trained\n", [])
    assert "fixed 1 finding in model.py" in document["notes"]
    assert "GRU(3, 5, batch_first=True)" in text(shell.folder / "model.py")
    assert text(shell.folder / "best.pt") == "False"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('print("trained")', "assert not net.gru.batch_first", "the program ended with AssertionError"),
        ("net = Net()", 'net = sys.exit() if pathlib.Path("best.pt").exists() else Net()', "did not get as far"),
    ],
)
def test_run_leaves_the_file_if_the_check_does_not_pass(shell, old, new, reason):
    shell.write("model.py", MODEL)
    shell.write("train.py", TRAIN.replace(old, new))
    before = text(shell.folder / "model.py")
    done = shell.rnnguard("run", "--fix", "train.py")
    assert done.returncode == 1 and reason in done.stderr
    assert text(shell.folder / "model.py") == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_an_interrupted_run_changes_no_source(shell):
    shell.write("a.py", "import time\nprint(flush=True)\ntime.sleep(60)")
    command = [sys.executable, "-m", "rnnguard", "run", "--fix", "a.py"]
    with subprocess.Popen(command, cwd=shell.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert b"interrupted" in process.communicate(timeout=30)[1]
    assert process.returncode == 128 + signal.SIGTERM
