"""`rnnguard rule`, and the bad input that is refused before any script starts."""

import json

import pytest
from click.testing import CliRunner

from rnnguard import rules
from rnnguard.cli import main


def invoke(*arguments):
    return CliRunner().invoke(main, arguments)


def test_rule_lists_every_rule():
    lines = invoke("rule").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [[rule.code, rule.name] for rule in rules.catalogue()]
    assert "RG402" in [line[:5] for line in lines if line.endswith("(advice)")]


@pytest.mark.parametrize("selector", ["RG101", "rg101", "batch-time-swap"])
def test_rule_explains_one(selector):
    assert invoke("rule", selector).stdout.startswith("# RG101 batch-time-swap\n")
    assert json.loads(invoke("rule", selector, "--output-format", "json").stdout)["code"] == "RG101"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rule batch-swap", "the closest is `batch-time-swap`"),
        ("run", "Missing argument 'SCRIPT'"),
        ("run absent.py", "cannot open absent.py: No such file"),
        ("run python script.py", "leave it out"),
        ("run book.ipynb", "cannot open book.ipynb"),
        ("run gbk.py", "cannot decode gbk.py: save it as UTF-8"),
        ("run utf16.py", "cannot decode utf16.py"),
        ("run --select RG9 script.py", "unknown rule 'RG9'"),
        ("run --max-steps 0 script.py", "--max-steps"),
        ("run --output-format xml script.py", "'xml' is not one of"),
        ("run -o script.py script.py", "will not write the report over source code"),
        ("run -o broken.toml script.py", "broken.toml, which is not a report of rnnguard's"),
        ("run -o script.py/report.json script.py", "cannot write the report"),
        ("run --config absent.toml script.py", "does not exist"),
        ("run --config broken.toml script.py", "broken.toml: not valid TOML"),
        ("run --config gbk.toml script.py", "gbk.toml: TOML must be saved as UTF-8"),
        ("run typo/script.py", "unknown key 'selct'"),
    ],
)
def test_bad_input_gets_one_message(shell, monkeypatch, arguments, message):
    script = "print('中文')"
    for name, encoding in [("script", "utf-8"), ("typo/script", "utf-8"), ("gbk", "gbk"), ("utf16", "utf-16")]:
        shell.write(f"{name}.py", script, encoding)
    shell.write("broken.toml", "select = [")
    shell.write("gbk.toml", "ignore = []  # 注释", "gbk")
    shell.write("typo/pyproject.toml", "[tool.rnnguard]\nselct = []")
    monkeypatch.chdir(shell.folder)
    result = invoke(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert (shell.folder / "script.py").read_text(encoding="utf-8") == script


@pytest.mark.parametrize("target", ["-m absent", "-m absent.inner", "."])
def test_a_missing_module_gets_one_message(shell, target):
    result = shell.rnnguard("run", *target.split())
    assert result.returncode == 2
    assert result.stderr.startswith("Error: cannot run ")
    assert result.stderr.count("\n") == 1


def test_on_windows_lint_expands_wildcards_and_run_does_not(shell):
    as_on_windows = """
        import os, types, click.core
        click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
        from rnnguard.cli import main
        main()
    """
    shell.write("windows.py", as_on_windows)
    shell.write("job/show.py", "import sys; print(sys.argv[1:])")
    shell.write("job/swap.py", "import torch\ntorch.nn.GRU(4, 8)(torch.zeros(5, 3, 4), torch.zeros(3, 1, 8))")
    arguments = ["*.py", "~", "$PATH"]
    assert shell.python("windows.py", "run", "job/show.py", *arguments).stdout == f"{arguments}\n"
    assert "swap.py:2" in shell.python("windows.py", "lint", "job/*.py").stdout
