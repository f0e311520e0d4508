"""Linting a set of files."""

from collections.abc import Callable, Collection
from pathlib import Path

from rnnguard.algebra.axes_log import AxesLog
from rnnguard.lint.discards import discarded
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.relevance import Relevance
from rnnguard.lint.project.sources import Unreadable, read_bytes
from rnnguard.lint.project.syntax import forget_answers
from rnnguard.lint.project.variables import VariableLog
from rnnguard.lint.results import LintCoverage, LintResults
from rnnguard.report.collector import Collector
from rnnguard.report.coverage import CheckedLayer, Skipped
from rnnguard.report.finding import Finding
from rnnguard.report.settings import Settings

# Files that cannot give a finding are parsed only to report their syntax errors, and not in a larger tree than this.
MAX_CHARACTERS_PARSED_IN_FULL = 1_000_000


def lint(
    files: Collection[Path],
    settings_for: Callable[[Path], Settings],
    gaps: Gaps,
    *,
    named: Collection[Path] = (),
    read: Callable[[Path], bytes] = read_bytes,
    axes_log: AxesLog | None = None,
    every_way: bool = False,
    variables: VariableLog | None = None,
    interrupt: Callable[[], None] = lambda: None,
) -> LintResults:
    """Findings and advice are sorted by place. What goes unchecked is added to `gaps`."""
    forget_answers()
    project = Project(settings_for, gaps)
    project.axes_log, project.every_way = axes_log, every_way
    project.variables, project.interrupt = variables, interrupt
    for path in files:
        try:
            project.add(path, read(path))
        except Unreadable as error:
            gaps.unreadable.append(Skipped(str(path), str(error)))
    characters = sum(len(unit.code) for units in project.units.values() for unit in units)
    for path in project.units:
        if characters <= MAX_CHARACTERS_PARSED_IN_FULL or path in named:
            project.trees(path)
    if not files:
        gaps.passed_over.append(Skipped(None, "there was no Python file or notebook to read"))
    found, layers = _follow(project, named)
    found += discarded(project)
    results = Collector(found).results(by_place=True)
    return LintResults(results.findings, results.advice, LintCoverage(layers, gaps.all()), len(files))


def _follow(project: Project, named: Collection[Path]) -> tuple[list[Finding], tuple[CheckedLayer, ...]]:
    relevance = Relevance(project)
    if not relevance.names:
        return [], ()
    # Slow to import, and most files have no recurrent layer.
    from rnnguard.lint.across_runs import with_layouts_kept, without_symptoms
    from rnnguard.lint.entries import ProjectRuns

    in_library = relevance.in_large_packages().difference(named)
    project.leading_names, project.within_reach = relevance.names, relevance.within_reach(in_library)
    project.written_layers, project.has_written_cell = relevance.written_layers(), relevance.has_written_cell
    runs = ProjectRuns(project, relevance, in_library)
    runs.run(sorted(relevance.scripts), sorted(relevance.names))
    return with_layouts_kept(without_symptoms(runs.remarks), runs.shown), runs.coverage.checked()
