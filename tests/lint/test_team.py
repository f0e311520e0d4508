"""Lint in a team's repository: the hook, the annotations, and adopting `--strict`."""

import json
import re
from pathlib import Path

import pytest

from rnnguard.lint import entries
from rnnguard.lint.project import linked

MODEL = """from torch import nn
class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(3, 8), nn.Linear(8, 2)
    def forward(self, x):
        return self.head(self.gru(x)[0])
"""
TRAIN = """import torch
from torch.utils.data import DataLoader, TensorDataset
from model import Tagger
tagger = Tagger()
for x, y in DataLoader(TensorDataset(torch.randn(32, 7, 3), torch.randint(2, (32, 7))), 4, shuffle=True):
    torch.nn.functional.cross_entropy(tagger(x).flatten(0, 1), y.flatten()).backward()
"""
UNKNOWN = "import torch\ntorch.nn.GRU(3, 8)(torch.ones(4, 7, 3))\n"
UNREACHED = "import torch\nhand_over(torch.nn.GRU(3, 8))\n"
STRICT = "[tool.rnnguard]\nstrict = true\n"
ROOT = Path(__file__).parents[2]


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    (tmp_path / ".git").mkdir()
    return write


def hook_options(file):
    return re.search(r"entry: rnnguard lint (.*)", (ROOT / file).read_text(encoding="utf-8"))[1].split()


@pytest.mark.parametrize("definition", [".pre-commit-hooks.yaml", "docs/lint.md"])
def test_the_hook_fails_only_the_commit_that_breaks_the_model(run, write, definition):
    write({"model.py": MODEL, "train.py": TRAIN, "notes.py": "", "pyproject.toml": STRICT})
    options = hook_options(definition)
    assert [run(*options, name).exit_code for name in ("model.py", "train.py", "notes.py")] == [1, 1, 0]
    write({"model.py": MODEL.replace("GRU(3, 8)", "GRU(3, 8, batch_first=True)")})
    assert run(*options, "model.py").exit_code == 0


@pytest.mark.parametrize("line", ["from .model import Tagger", "from . import model; Tagger = model.Tagger"])
def test_imports_are_followed_through_a_package(run, write, line):
    train = TRAIN.replace("from model", "from nets")
    write({"src/nets/model.py": MODEL, "src/nets/__init__.py": line, "scripts/train.py": train, "other.py": "("})
    result = run("src/nets/model.py")
    assert "RG101" in result.stdout and "1 finding in 3 files" in result.stderr


@pytest.mark.parametrize(
    "files", [{".gitignore": "train.py"}, {"pyproject.toml": "[tool.rnnguard]\nexclude = 'train.py'"}]
)
def test_a_file_that_is_left_out_is_not_linked(run, write, files):
    write({"model.py": MODEL, "train.py": TRAIN} | files)
    assert "no findings in 1 file" in run("model.py").stderr


@pytest.mark.parametrize("flag", ["--fix", "--add-ignore"])
def test_a_linked_file_is_not_changed(run, write, flag):
    write({"model.py": MODEL, "train.py": TRAIN})
    run(flag, "train.py")
    assert Path("model.py").read_text() == MODEL


def test_the_line_that_builds_the_layer_is_annotated_once(run, write):
    write({"model.py": MODEL, "train.py": TRAIN})
    text = run("--output-format", "github").stdout
    places = re.findall(r"^::(\w+) file=(.*?),line=(\d+)", text, re.MULTILINE)
    assert places == [("error", "model.py", "7"), ("notice", "model.py", "5"), ("notice", "train.py", "5")]
    assert "::the layer is built here; at model.py:7, `self.gru` reads the batch axis as time%0Ahelp: " in text


def test_an_ignored_swap_leaves_nothing_unchecked(run, write):
    write({"model.py": MODEL, "train.py": TRAIN})
    run("--add-ignore")
    result = run("--strict")
    assert (result.exit_code, result.stderr) == (0, "rnnguard: no findings in 2 files\n")


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("a.py", UNKNOWN, "nothing showed the layout"),
        ("a.py", UNREACHED, "no call of this layer"),
        ("a.py", UNKNOWN + "x = [1, 2, 3]\n" * 300, "followed only in part"),
        ("a.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": UNREACHED}]}), "cell 1, line 2"),
    ],
    ids=["layout", "unreached", "long", "notebook"],
)
def test_accepted_lines_are_still_listed_and_only_new_ones_fail(run, write, monkeypatch, name, source, said):
    monkeypatch.setattr(entries, "MAX_STEPS", 500)
    write({name: source})
    run("--add-ignore")
    assert Path(name).read_text() == source and run("--strict").exit_code == 1
    assert run("--strict", "--add-ignore").exit_code == 0
    result = run("--strict")
    assert result.exit_code == 0 and said in result.stderr
    write({"new.py": UNKNOWN})
    result = run("--strict")
    assert result.exit_code == 1 and "--strict fails for new.py:2\n" in result.stderr


def test_accepting_a_line_hides_no_finding_and_a_bare_comment_accepts_nothing(run, write):
    write({"a.py": UNKNOWN.rstrip() + "  # rnnguard: ignore"})
    assert run("--strict").exit_code == 1
    write({"a.py": UNKNOWN.rstrip().replace("7, 3", "7, 5") + "  # rnnguard: ignore[unchecked]"})
    assert "RG104" in run().stdout


def test_strict_in_the_configuration_and_flags_win(run, write):
    write({"app/a.py": UNKNOWN, "app/pyproject.toml": STRICT})
    assert [run(*flags).exit_code for flags in ([], ["--no-strict"], ["--exit-zero"])] == [1, 0, 0]
    write({"app/pyproject.toml": STRICT.replace("true", "false")})
    assert [run(*flags).exit_code for flags in ([], ["--strict"])] == [0, 1]
    write({"app/pyproject.toml": STRICT.replace("true", "'yes'")})
    assert "'strict' must be true or false" in run().stderr


def test_only_the_nearest_of_many_linked_files_are_brought_in(run, write):
    filler = f"# {'x' * (linked.MAX_CHARACTERS // 3)}\n"
    write({"model.py": MODEL, "train.py": TRAIN} | {f"plot{n}.py": f"import model\n{filler}" for n in range(9)})
    result = run("model.py")
    assert "RG101" in result.stdout and "in 4 files" in result.stderr
