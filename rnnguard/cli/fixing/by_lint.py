"""Checking a draft by linting it."""

from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path

from rnnguard.algebra.axes_log import AxesLog
from rnnguard.cli.fixing.draft import Draft
from rnnguard.cli.fixing.trying import Checked
from rnnguard.lint import linter
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings

_Line = tuple[str, int | None, int]


class LintCheck:
    def __init__(self, files: list[Path], settings_for: Callable[[Path], Settings], named: Collection[Path]) -> None:
        self._files, self._settings_for, self._named = files, settings_for, named

    def __call__(self, draft: Draft) -> Checked:
        results, failures, followed = self._lint(draft)
        _, failures_before, followed_before = self._unchanged
        if failures > failures_before:
            return Checked(results, "with the edit, the file could not be linted")
        # A finding also goes when the linter loses track of the tensor, as after a call that cannot work.
        if not followed_before <= followed:
            return Checked(results, "with the edit, lint could no longer follow the tensors")
        return Checked(results)

    @cached_property
    def _unchanged(self) -> tuple[Results, int, set[_Line]]:
        return self._lint(Draft())

    def _lint(self, draft: Draft) -> tuple[Results, int, set[_Line]]:
        gaps, log = Gaps(), AxesLog()
        results = linter.lint(self._files, self._settings_for, gaps, named=self._named, read=draft.read, axes_log=log)
        followed = {(place.path, place.cell, place.line) for place in log.entries()}
        return results, len(gaps.faults) + len(gaps.unreadable), followed
