"""How many of the sample programs' mistakes are diagnosed, by running and by linting.

python benchmarks/detection.py
"""

import contextlib
import io
import runpy
import sys
import tomllib
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import rnnguard
from rnnguard import rules
from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.settings import load_settings

CASES = Path(__file__).resolve().parents[1] / "tests" / "cases"


def running(script: Path) -> list[rnnguard.Finding]:
    arguments, sys.argv = sys.argv, [str(script)]
    quiet = contextlib.redirect_stdout(io.StringIO())
    with quiet, warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception), rnnguard.watch() as report:
        runpy.run_path(str(script), run_name="__main__")
    sys.argv = arguments
    return [*report.findings, *report.advice]


def linting(script: Path) -> list[rnnguard.Finding]:
    results = lint([script], lambda folder: load_settings(rules.catalogue(), folder), Gaps())
    return [*results.findings, *results.advice]


def tally(check: Callable[[Path], list[rnnguard.Finding]], sets: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in sorted(path.parent for name in sets for path in (CASES / name).glob("*/case.toml")):
        counts.update({"correct": 1, "false alarms": any(not each.is_advice for each in check(case / "ok.py"))})
        labels = tomllib.loads((case / "case.toml").read_text(encoding="utf-8"))
        if labels["rules"]:
            kind = "silent" if labels["torch"] == "silent" else "loud"
            is_diagnosed = any(
                each.rule in labels["rules"] and each.line <= line <= each.location.end_line
                for each in check(case / "bug.py")
                for line in labels["lines"]
            )
            counts.update({kind: 1, f"{kind} diagnosed": is_diagnosed})
    return counts


if __name__ == "__main__":
    for folder in sorted(CASES.iterdir()):
        for check in (running, linting):
            print(f"{folder.name:20}{check.__name__:9}{dict(tally(check, [folder.name]))}")
