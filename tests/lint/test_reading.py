"""Files as people really save them, and the limits on them."""

import json

import pytest

from rnnguard.lint.interpreter import imports
from rnnguard.lint.project import sources

PROGRAM = "from torch import nn, zeros\n# café\né = 1; nn.GRU(3, 8)(zeros(7, 4, 5))\n"


def notebook(*cells):
    return json.dumps(
        {"cells": [{"cell_type": "code", "source": c} if isinstance(c, str | list) else c for c in cells]}
    )


@pytest.mark.parametrize(
    "content",
    [
        PROGRAM.encode(),
        PROGRAM.encode("utf-8-sig"),
        PROGRAM.replace("\n", "\r\n").encode(),
        PROGRAM.replace("\n", "\r").encode(),
        PROGRAM.replace("café", "\f \u2028").encode(),
        b"# coding: latin-1\n" + PROGRAM.replace("# café\n", "").encode("latin-1"),
    ],
)
def test_encodings_and_line_endings_give_the_same_place(linter, content):
    (finding,) = linter.findings(content)
    assert (finding.code, finding.line, finding.column, finding.location.end_column) == ("RG104", 3, 21, 35)
    assert finding.location.source == PROGRAM.split("\n")[2]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.py", "def f(:", "syntax error on line 1"),
        ("bad.py", "print 'two'", "Missing parentheses"),
        ("bad.py", "x = 1\0", "null bytes"),
        ("bad.py", "x = 1".encode("utf-16"), "UTF-16"),
        ("bad.py", b"\n\n\nx = '\xe9'", "not valid utf-8"),
        ("bad.py", "# coding: nonsense", "encoding"),
        ("bad.py", "# coding: rot13", "encoding"),
        ("bad.py", "x = " + "(" * 500 + ")" * 500, "nested"),
        ("bad.py", "x = " + "-" * 100_000 + "1", "nested"),
        ("bad.ipynb", "", "not a valid notebook"),
        ("bad.ipynb", "[]", "no list of cells"),
        ("bad.ipynb", "[" * 100_000, "not a valid notebook"),
        ("bad.ipynb", notebook(7), "cell 1 is malformed"),
        ("bad.ipynb", notebook("", "def f(:"), "cell 2: syntax error"),
        ("bad.ipynb", notebook("#" * (sources.MAX_SOURCE_BYTES + 1)), "larger than"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_file_gets_one_line_and_the_rest_is_linted(linter, name, content, cause):
    assert len(linter.findings({name: content, "model.py": PROGRAM})) == 1
    ((reported, reason),) = linter.errors
    assert reported == name and cause in reason and "\n" not in reason


def test_a_notebook_is_read_in_order_and_located_by_cell(linter):
    content = notebook(
        ["%matplotlib inline\n", '!echo "it\'s" \\\n', "  (more\n", "from torch import nn, zeros\n", "nn.GRU?"],
        {"cell_type": "markdown", "source": "Not ( Python"},
        "%%bash\nrm (",
        "pip install torch",
        "files = !ls\nif files:\n    %cd /\nwidth = (8\n% 5)\ntext = '''\n!kept'''",
        "def broken(:",
        "%%time\nlayer = nn.GRU(width, 8)",
        "  x = zeros(7, 4, 5)\n  layer(x)\n  layer(x)  # rnnguard: ignore[RG104]",
    )
    (finding,) = linter.findings({"model.ipynb": content.encode("utf-8-sig")})
    assert (finding.location.cell, finding.line, finding.column) == (8, 2, 9)
    assert "instead of 3" in finding.message and "model.ipynb:cell 7:2" in finding.notes[0]
    assert [reason[:6] for _, reason in linter.errors] == ["cell 6"]


@pytest.mark.parametrize(
    "before",
    ["if 1:\n  %time ", "time ", "%time y = ", "y = %time ", ">>> y = 1\n>>> ", "In [1]: ", "%%writefile a.py\n"],
)
def test_python_after_a_magic_or_a_prompt_is_followed(linter, before):
    (finding,) = linter.findings({"a.ipynb": notebook(linter.prelude, f"{before}nn.GRU(3, 8)(torch.ones(7, 4, 5))")})
    assert (finding.line, finding.column) == (before.count("\n") + 1, len(before.split("\n")[-1]) + 14)


@pytest.mark.parametrize(
    "cell",
    [
        "cd ..",
        "ls ./data",
        "cd /content/my drive",
        "run train.py",
        "env CUDA_VISIBLE_DEVICES=0",
        "autoreload 2",
        "%%writefile config.yaml\nmodel:\n  hidden size: 3",
        "%%!\nls -l (",
        "x[0]?",
        "d['a'] = !ls",
        "(a, b) = %sx ls",
    ],
)
def test_a_cell_that_ipython_accepts_is_no_syntax_error(linter, cell):
    assert linter.findings({"a.ipynb": notebook(cell)}) == [] and not linter.errors


def test_a_variable_may_have_the_name_of_a_magic(linter):
    cells = linter.prelude, "cat = 3", "cat += 7", "cat //= 2", "nn.GRU(cat, 8)(torch.ones(7, 4, 3))"
    (finding,) = linter.findings({"a.ipynb": notebook(*cells)})
    assert "instead of 5" in finding.message


def test_a_notebook_in_another_language_is_left_alone(linter):
    content = json.loads(notebook("x <- function(")) | {"metadata": {"kernelspec": {"language": "R"}}}
    assert linter.findings({"r.ipynb": json.dumps(content)}) == [] and not linter.errors


@pytest.mark.parametrize(
    "program",
    [
        "def f(x):\n    return f(x) + f(x)\nf(1)",
        "while True:\n    pass",
        "x = []\nx.append(x)\ntorch.tensor(x)\nimport copy\ncopy.deepcopy(x)",
        "x = 9 ** 9 ** 9 ** 9; y = 'a' * 10 ** 12; z = [0] * 10 ** 12; list(range(10 ** 18))",
        "x = (1, 1)\n" + "x = (x, x)\n" * 60 + "torch.stack(x); nn.GRU(3, 8)(x); x == x; torch.add(x, x); {}[x]",
        "x = (1,)\n" + "x = x + x\n" * 60,
        "x = torch.zeros(2)\n" + "x = x.repeat(2)\n" * 80,
    ],
    ids=lambda each: each[:20],
)
def test_endless_and_huge_programs_end_and_the_rest_is_linted(linter, program):
    linter.check(f"{program}\nnn.GRU(3, 8)(torch.zeros(7, 4, 5))  # RG104")


def test_a_long_top_level_is_not_run_again_for_each_definition(linter, monkeypatch):
    runs = []
    run_module = imports.run_module
    monkeypatch.setattr(imports, "run_module", lambda *arguments: runs.append(1) or run_module(*arguments))
    definitions = "".join(f"def f{n}():\n    nn.GRU(3, 8)(x)  # RG104\n" for n in range(600))
    linter.check(f"x = torch.zeros(7, 4, 5)\n{definitions}")
    assert len(runs) <= 2


@pytest.mark.parametrize(
    "program",
    [
        "".join(f"{' ' * depth}for i{depth} in range(4):\n" for depth in range(15)) + " " * 15 + "pass",
        "1" + " + 1" * 900,
    ],
    ids=["steps", "nesting"],
)
def test_past_a_limit_the_findings_so_far_are_kept_with_a_warning(linter, program):
    assert len(linter.findings(PROGRAM + program)) == 1
    assert [path.name for path in linter.partial] == ["model.py"]
