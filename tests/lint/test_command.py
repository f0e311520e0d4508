"""`rnnguard lint` as a command."""

import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from rnnguard.cli import main
from rnnguard.lint.core.library import HANDLERS
from rnnguard.lint.project import sources

FAULTY = "from torch import nn, zeros\nnn.GRU(3, 8)(zeros(7, 4, 5))\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thresholds = gc.get_threshold()
    yield lambda *arguments, **options: CliRunner().invoke(main, ["lint", *arguments], **options)
    gc.set_threshold(*thresholds)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def reported(run, *arguments, **options):
    result = run("--output-format", "json", *arguments, **options)
    return [os.path.relpath(finding["path"]) for finding in json.loads(result.stdout)["findings"]]


def test_exit_statuses(run):
    assert run().exit_code == 0
    write({"a.py": FAULTY})
    assert [run(*each).exit_code for each in ([], ["--exit-zero"], ["--ignore", "RG1"])] == [1, 0, 0]
    for usage in (["missing.py"], ["--select", "nonsense"], ["--statistics", "--output-format", "sarif"]):
        result = run("--exit-zero", *usage)
        assert result.exit_code == 2 and "Traceback" not in result.stderr


def test_a_file_that_cannot_be_linted_gets_one_line_and_fails_the_run(run):
    write({"bad.py": "def f(:", "huge.py": "#" * (sources.MAX_SOURCE_BYTES + 1)})
    os.symlink("nowhere.py", "dangling.py")
    os.mkfifo("pipe.py")
    result = run("--output-format", "concise")
    assert (result.exit_code, result.stdout) == (1, "")
    assert sorted(line.split(": ")[1] for line in result.stderr.splitlines()) == sorted(os.listdir())


def test_a_fault_of_our_own_spares_the_other_files(run, monkeypatch):
    monkeypatch.delenv("RNNGUARD_STRICT")
    monkeypatch.setitem(HANDLERS, "faulty.call", lambda *_: 1 / 0)
    write({"a.py": "import faulty\nfaulty.call()\n" + FAULTY, "b.py": FAULTY})
    result = run("--output-format", "concise", "--exit-zero")
    assert result.exit_code == 2 and result.stdout.startswith("b.py:2")
    assert result.stderr.startswith("error: a.py: a fault in rnnguard") and result.stderr.count("\n") == 1


def test_what_a_folder_stands_for(run):
    skipped = ["ignored/a.py", "src/draft_1.py", "env/a.py", ".venv/a.py", "old/a.py", "a.txt"]
    write(dict.fromkeys([*skipped, "src/draft_kept.py", "src/a.py", "tests/a.py"], FAULTY))
    write(
        {
            ".gitignore": "ignored/\ndraft_*\n\\",
            "src/.gitignore": "!draft_kept.py",
            "env/pyvenv.cfg": "",
            ".git/HEAD": "",
        }
    )
    write({"pyproject.toml": '[tool.rnnguard]\nexclude = ["old"]\nper-file-ignores = {"tests/*" = ["RG104"]}'})
    os.symlink("..", "src/loop")
    assert reported(run) == reported(run, "src", "src/a.py") == ["src/a.py", "src/draft_kept.py"]
    assert reported(run, "old/a.py", "ignored") == ["ignored/a.py", "old/a.py"]
    assert reported(run, "--force-exclude", "old/a.py") == []


def test_each_file_has_the_settings_nearest_to_it(run):
    write({"a/m.py": FAULTY, "b/m.py": FAULTY, "b/pyproject.toml": '[tool.rnnguard]\nignore = ["input-features"]'})
    assert reported(run) == ["a/m.py"]


def test_stdin(run):
    write({"a.py": "", "other.py": FAULTY})
    assert reported(run, "-", input=FAULTY) == ["-"]
    assert reported(run, "--stdin-filename", "a.py", input=FAULTY) == ["a.py"]
    assert reported(run, "-", input=FAULTY.replace("5))", "5))  # rnnguard: ignore")) == []
    cells = json.dumps({"cells": [{"cell_type": "code", "source": FAULTY}]})
    result = run("--stdin-filename", "a.ipynb", "--output-format", "concise", input=cells)
    assert result.stdout.startswith("a.ipynb:cell 1:2:14: error[RG104]")


def test_statistics(run):
    write({"a.py": FAULTY, "b.py": FAULTY})
    assert run("--statistics").stdout == "    2  RG104  input-features\n"
    counts = json.loads(run("--statistics", "--output-format", "json").stdout)
    assert counts == [{"code": "RG104", "rule": "input-features", "count": 2}]


def test_the_formats_for_ci(run):
    write({"a,b.py": FAULTY})
    assert run("--output-format", "github").stdout.startswith("::error file=a%2Cb.py,line=2,endLine=2,col=14,")
    assert run("--output-format", "sarif", "-o", "report.sarif").stdout == ""
    (result,) = json.loads(Path("report.sarif").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"]["startColumn"] == 14


def test_torch_is_never_imported(run):
    write({"a.py": FAULTY})
    command = [sys.executable, "-X", "importtime", "-m", "rnnguard", "lint"]
    result = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 1 and "rnnguard.lint.interpreter" in imported
    assert imported.isdisjoint({"torch", "numpy"})
