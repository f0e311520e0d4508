"""What the linter adds to a run: it can follow the lists and NumPy code that the tracer cannot see."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from rnnguard.cli.job import Job
from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.sources import read_bytes
from rnnguard.report.coverage import Coverage
from rnnguard.report.finding import Finding
from rnnguard.report.installed import is_installed
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings
from rnnguard.report.suffixes import is_python
from rnnguard.rules import RunMisses, rule_of

_SOURCE_NOTE = "this comes from reading the source with its default settings; the run itself did not show it"


def read_source(job: Job, script: Path, settings: Settings, ran: Coverage) -> Results:
    """Only what the run could not have seen for itself."""
    draft = job.draft or {}
    files = sorted({script, *_own_modules(script.parent)})
    read = lint(
        files,
        lambda _: settings,
        Gaps(),
        named=files,
        read=lambda path: draft.get(Path(os.path.realpath(path))) or read_bytes(path),
    )
    unknown = {(os.path.realpath(layer.path), layer.line): layer for layer in ran.layers if not layer.layout_known}

    def is_news(finding: Finding) -> bool:
        misses = rule_of(finding).run_misses
        if misses is RunMisses.AT_UNKNOWN_LAYOUT:
            lines = range(finding.line - 1, finding.location.end_line + 1)
            return any((os.path.realpath(finding.path), line) in unknown for line in lines)
        return misses is RunMisses.ALWAYS or (misses is RunMisses.WITH_ANY_UNKNOWN_LAYOUT and bool(unknown))

    news = [
        replace(each, severity="warning", notes=(*each.notes, _SOURCE_NOTE)) for each in read.findings if is_news(each)
    ]
    # Arguments may have led the run another way than the defaults lead the linter.
    shown = {(os.path.realpath(each.path), each.line) for each in read.coverage.layers if each.layout_known}
    known = [replace(unknown[key], layout_known=True) for key in unknown if key in shown and not job.arguments]
    return Results(tuple(news), coverage=Coverage(tuple(known)))


def _own_modules(folder: Path) -> list[Path]:
    files = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType)
    paths = (Path(file) for file in files if isinstance(file, str) and file.startswith(f"{folder}{os.sep}"))
    return [path for path in paths if is_python(path) and not is_installed(str(path))]
