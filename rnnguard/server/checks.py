"""One lint of an editor's text, as plain records that hold no syntax tree."""

import ast
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rnnguard.algebra.axes import Layout, show_layout
from rnnguard.lint import linter
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.notebooks import read_units
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unreadable
from rnnguard.lint.project.variables import VariableLog
from rnnguard.report.finding import Finding, Location
from rnnguard.report.settings import Settings
from rnnguard.report.spans import location_of, span_of
from rnnguard.rules.phrases import how_known

Place = tuple[Path, int | None]  # a file, or one cell of a notebook


class Variable(NamedTuple):
    location: Location
    axes: str
    reasons: tuple[str, ...]
    is_bound: bool  # it gets its value here


class Checked(NamedTuple):
    findings: list[Finding]  # with the advice
    variables: dict[Place, list[Variable]]
    texts: dict[Place, str]  # that the places in those refer to
    faults: list[str]


def place_of(location: Location) -> Place:
    return Path(location.path), location.cell


def check(
    files: Collection[Path],
    unsaved: Mapping[Path, bytes],
    saved: Callable[[Path], bytes],
    settings_for: Callable[[Path], Settings],
    interrupt: Callable[[], None],
) -> Checked:
    contents: dict[Path, bytes] = {}

    def read(path: Path) -> bytes:
        interrupt()
        contents[path] = unsaved[path] if path in unsaved else saved(path)
        return contents[path]

    gaps, log = Gaps(), VariableLog(unsaved)
    results = linter.lint(files, settings_for, gaps, named=unsaved, read=read, variables=log, interrupt=interrupt)
    findings = [*results.findings, *results.advice]
    variables: dict[Place, list[Variable]] = {}
    for site, layout in log.layouts.items():
        variables.setdefault((site.unit.path, site.unit.cell), []).append(_variable(site, layout))
    places = [each.location for each in findings] + [part.location for each in findings for part in each.related]
    places += [edit.location for each in findings for edit in each.fix or ()]
    texts: dict[Place, str] = {}
    for path in {*unsaved, *(Path(each.path) for each in places)} & contents.keys():
        with suppress(Unreadable):
            texts |= {(path, unit.cell): unit.text for unit in read_units(path, contents[path])}
    return Checked(findings, variables, texts, [f"{each.path}: {each.reason}" for each in gaps.faults])


def _variable(site: NodeSite, layout: Layout) -> Variable:
    unit, node = site.unit, site.node
    first, last, start, end = span_of(node)
    if isinstance(node, ast.arg):  # without its annotation
        last, end = first, start + len(node.arg.encode())
    shown, parsed = unit.lines[first - 1 : last], unit.code_lines[first - 1 : last]
    location = location_of((first, last, start, end), str(unit.path), unit.cell, shown, parsed)
    axes = (inner for dim in layout for axis in dim for inner in axis.ragged or (axis,))
    reasons = dict.fromkeys(how_known(axis) for axis in axes if axis.role and axis.role != "feature")
    is_bound = not isinstance(getattr(node, "ctx", None), ast.Load)
    return Variable(location, show_layout(layout), tuple(filter(None, reasons)), is_bound)
