"""`rnnguard lint` as a command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rnnguard.lint.core.library import HANDLERS
from rnnguard.lint.project import gitignore, sources
from rnnguard.report.formats import FORMATS

FAULTY = "from torch import nn, zeros\nnn.GRU(3, 8)(zeros(7, 4, 5))\n"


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
    assert sorted(line.split(": ")[1] for line in result.stderr.splitlines() if line.startswith("error")) == sorted(
        os.listdir()
    )
    skipped = json.loads(run("--output-format", "json").stdout)["coverage"]["skipped"]
    assert sorted(Path(each["path"]).name for each in skipped) == sorted(os.listdir())


def test_a_fault_of_our_own_spares_the_other_files(run, monkeypatch):
    monkeypatch.delenv("RNNGUARD_STRICT")
    monkeypatch.setitem(HANDLERS, "faulty.call", lambda *_: 1 / 0)
    write({"a.py": "import faulty\nfaulty.call()\n" + FAULTY, "b.py": FAULTY})
    result = run("--output-format", "concise", "--exit-zero")
    assert result.exit_code == 2 and result.stdout.startswith("b.py:2")
    assert result.stderr.startswith("error: a.py: a fault in rnnguard") and result.stderr.count("error: ") == 1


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


@pytest.mark.parametrize(
    ("lines", "kept"),
    [
        ("*\n!*/\n!*.py", ["a.py", "data/m.py", "data/sub/n.py"]),
        ("*\n!*.py", ["a.py"]),
        ("*\n!data/", []),
        ("data/**\n!data/m.py", ["a.py", "data/m.py"]),
        ("data/**\n!data/**/\n!n.py", ["a.py", "data/sub/n.py"]),
        ("data/**/", ["a.py", "data/m.py"]),
        ("data/\n!data/m.py", ["a.py"]),
        ("/*\n!/data", ["data/m.py", "data/sub/n.py"]),
        ("a.py/\n/m.py\nsub  \n#a.py", ["a.py", "data/m.py"]),
    ],
)
def test_gitignore_keeps_what_git_keeps(run, lines, kept):
    write(dict.fromkeys(["a.py", "data/m.py", "data/sub/n.py"], FAULTY) | {".gitignore": lines})
    assert reported(run) == kept


def test_recurrent_code_that_is_left_out_by_default_is_named(run):
    hidden = ["dist/a.py", "models/deep/a.py", "draft.py", ".venv/a.py", "env/a.py", "old/a.py"]
    write(dict.fromkeys(hidden, FAULTY) | {"data/a.py": "x = 1", "env/pyvenv.cfg": ""})
    write({".gitignore": "models/\ndata\ndraft.py\nenv\nold", "pyproject.toml": 'tool.rnnguard.exclude = ["old"]'})

    def skipped(*paths):
        document = json.loads(run("--output-format", "json", *paths).stdout)
        return [each["path"] and os.path.relpath(each["path"]) for each in document["coverage"]["skipped"]]

    assert skipped() == ["dist", "draft.py", "models", None]
    assert skipped(".", "dist", "models/deep") == ["draft.py"]


@pytest.mark.parametrize("options", [["--statistics"], *(["--output-format", each] for each in FORMATS)])
def test_every_format_says_that_nothing_was_read(run, options):
    result = run(*options)
    assert result.exit_code == 0 and "no findings in 0 files, but no layer was checked" in result.output
    assert [run("--strict", *options, *more).exit_code for more in ([], ["--exit-zero"])] == [1, 0]


def test_the_summary_lists_only_what_went_unchecked(run):
    known = "from torch import nn, zeros\nbatch, seq_len = 4, 7\nnn.GRU(3, 8)(zeros(seq_len, batch, 3))\n"
    write({f"known{n}.py": known for n in range(30)})
    result = run("--strict")
    assert (result.exit_code, result.stderr) == (0, "rnnguard: no findings in 30 files\n")
    write({"unknown.py": FAULTY.replace("5))", "3))")})
    result = run("--strict")
    assert result.exit_code == 1 and "GRU at unknown.py:2" in result.stderr and result.stderr.count("\n") == 5


def test_a_file_name_with_a_newline_stays_text(run):
    write({"a\n::error::x.py": FAULTY + "nn.GRU(3, 8)", "b\n::error::x.py": "def ("})
    result = run()
    assert "a\\n::error::x.py:2" in result.stdout
    assert not [line for line in result.output.splitlines() if line.lstrip().startswith("::")]


def test_a_gitignore_pattern_that_is_no_valid_range_is_passed_over(tmp_path):
    (tmp_path / ".gitignore").write_text("models/[2023-06-16]_0.pth\nold.py\n")
    assert gitignore.ignores(gitignore.read(tmp_path), tmp_path / "old.py", is_folder=False)


def test_a_suffix_may_be_in_capitals(run):
    book = json.dumps({"cells": [{"cell_type": "code", "source": FAULTY}]})
    write({"A.PY": FAULTY, "B.IPYNB": book, "EMPTY.PY": ""})
    assert reported(run) == reported(run, "A.PY", "B.IPYNB") == ["A.PY", "B.IPYNB"]
    assert reported(run, "--stdin-filename", "c.IpyNb", input=book) == ["c.IpyNb"]
    assert "will not write the report over source code" in run("-o", "EMPTY.PY").stderr


def test_a_line_that_makes_a_scalar_shows_no_axes(run):
    start = "from torch import nn, zeros\nout = nn.GRU(3, 8)(zeros(7, 4, 3))[0]\n"
    write({"a.py": f"{start}out.argmax(2).eq(0).sum()\nprint(out.sum(0).mean().item())\nout.mean(), out[0]\n"})
    rows = run("--show-axes").stdout.strip().split("\n")[1:]
    assert [(row[0], row.partition("# ")[2]) for row in rows][1:] == [("5", "(), (batch=4, feature=8)")]
