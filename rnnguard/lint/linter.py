"""Linting a set of files."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from rnnguard.lint.core.symbols import readable
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.relevance import Relevance
from rnnguard.lint.project.sources import Unreadable, read_bytes
from rnnguard.report.finding import Finding
from rnnguard.report.plain import identity
from rnnguard.report.settings import Settings
from rnnguard.rules import Verdict

# Files that cannot give a finding are parsed only to report their syntax errors, and not in a larger tree than this.
MAX_CHARACTERS_PARSED_IN_FULL = 1_000_000
FAULT = "a fault in rnnguard, not in your code, cut the check short"


def lint(
    files: Iterable[Path],
    settings_for: Callable[[Path], Settings],
    on_error: Callable[[Path, str], None],
    *,
    on_partial: Callable[[Path], None] = lambda path: None,
    named: Collection[Path] = (),
    read: Callable[[Path], bytes] = read_bytes,
) -> list[Finding]:
    """The findings, sorted by place.

    `on_error` hears of each file that could not be linted, and `on_partial` of each that was not followed to its end.
    """
    project = Project(on_error)
    for path in files:
        try:
            project.add(path, read(path))
        except Unreadable as error:
            on_error(path, str(error))
    characters = sum(len(unit.code) for units in project.units.values() for unit in units)
    for path in project.units:
        if characters <= MAX_CHARACTERS_PARSED_IN_FULL or path in named:
            project.trees(path)
    findings: dict[tuple[str, int, int, str, bool], Finding] = {}
    for verdict in _verdicts(project, named, on_error, on_partial):
        finding, unit = _finding(verdict), verdict.diagnosis.site.unit  # type: ignore[attr-defined]
        shown = settings_for(unit.path.parent).reported(finding, unit.text)
        if shown and not shown.is_advice:
            findings.setdefault(identity(shown), shown)
    return [findings[key] for key in sorted(findings)]


def _verdicts(
    project: Project, named: Collection[Path], on_error: Callable[[Path, str], None], on_partial: Callable[[Path], None]
) -> list[Verdict]:
    relevance = Relevance(project)
    if not relevance.names:
        return []
    from rnnguard.lint.entries import Survey  # slow to import, and most files have no recurrent layer

    project.leading_names, project.within_reach = relevance.names, relevance.within_reach()
    in_library = relevance.in_large_packages().difference(named)
    survey = Survey(project, in_library)
    survey.run(sorted(relevance.scripts - in_library), sorted(relevance.names))
    for path in sorted(survey.unfinished):
        on_partial(path)
    for path, error in survey.faults.items():
        on_error(path, f"{FAULT}: {error!r}")
    return survey.verdicts


def _finding(verdict: Verdict) -> Finding:
    found = verdict.finding()
    words = {"message": readable(found.message), "label": readable(found.label), "help": readable(found.help)}
    return replace(found, notes=tuple(map(readable, found.notes)), **words)  # type: ignore[arg-type]
