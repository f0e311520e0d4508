"""What an edit would do to code that its check does not come to: other branches, methods and files."""

import ast
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from rnnguard.cli.fixing.draft import Draft
from rnnguard.lint import linter
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.notebooks import read_units
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unit, Unreadable, read_bytes
from rnnguard.report.finding import Finding, Location
from rnnguard.report.results import Results
from rnnguard.report.settings import Settings
from rnnguard.report.suffixes import is_source
from rnnguard.report.text import line_place
from rnnguard.rules import Mistake, rule_of
from rnnguard.rules.edits import Source, Unclear
from rnnguard.rules.repairs.calls import WrittenCall, WrittenLayer


class Elsewhere:
    """It reads `files`, those that a draft changes, and those nearby that import a changed one."""

    def __init__(
        self, files: Collection[Path], settings_for: Callable[[Path], Settings], named: Collection[Path]
    ) -> None:
        self._files, self._settings_for, self._named = files, settings_for, named
        self._before: dict[frozenset[Path], Results] = {}

    def before(self, draft: Draft) -> Results:
        """What lint finds there without the draft."""
        changed = frozenset(draft.contents)
        if changed not in self._before:
            self._before[changed] = self._lint(changed, Draft())
        return self._before[changed]

    def after(self, draft: Draft) -> Results:
        return self._lint(draft.contents, draft)

    def objection(self, finding: Finding, draft: Draft) -> str:
        """To a finding's edit, if that changes a layer's layout. `draft` does not hold the edit yet."""
        built = next((each.location for each in finding.related if finding.edits(each.location)), None)
        if rule_of(finding).mistake is not Mistake.LAYER_LAYOUT or built is None:
            return ""
        with suppress(Unclear):
            call = Source(_call_at(finding.location, draft))
            layer = WrittenLayer(Source(_call_at(built, draft)), WrittenCall(call, call.call))
            homes = {Path(os.path.realpath(place.path)) for place in (built, finding.location)}
            for path in sorted({*homes, *self._importers(homes)}):
                for site in _disagreeing(layer, path, draft):
                    return f"the call at {line_place(site.locate())} may need the layout that the layer has"
        return ""

    def _lint(self, changed: Collection[Path], draft: Draft) -> Results:
        files = {os.path.realpath(path): path for path in (*self._importers(changed), *changed, *self._files)}
        named = {*self._named, *set(files.values()).difference(self._files)}
        paths = sorted(files.values())
        return linter.lint(paths, self._settings_for, Gaps(), named=named, read=draft.read, every_way=True)

    def _importers(self, changed: Collection[Path]) -> Iterator[Path]:
        """Among the files, and beside those that are changed or were named."""
        modules = "|".join(re.escape(path.parent.name if path.stem == "__init__" else path.stem) for path in changed)
        imports = re.compile(rf"\b(?:from|import)\b.*\b(?:{modules})\b")
        folders = {path.parent for path in (*changed, *self._named) if path.is_file()}
        beside = (path for folder in folders for path in _sources_in(folder))
        for path in {*self._files, *(path for path in beside if not self._settings_for(path.parent).excludes(path))}:
            with suppress(Unreadable):
                if any(imports.search(unit.code) for unit in read_units(path, read_bytes(path))):
                    yield path


def _sources_in(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if is_source(path)]
    except OSError:
        return []


def _calls_in(unit: Unit) -> list[NodeSite]:
    try:
        return [NodeSite(unit, node) for node in ast.walk(unit.parse()) if isinstance(node, ast.Call)]
    except Unreadable:
        return []


def _call_at(place: Location, draft: Draft) -> NodeSite:
    """The outermost call that has this span, or whose first argument has."""
    due = place.line, place.column, place.end_line, place.end_column
    for site in _calls_in(draft.unit(place)):
        is_near = site.node.lineno <= place.line <= (site.node.end_lineno or 0)
        spans = (site.locate(), site.locate(0)) if is_near else ()
        if any((each.line, each.column, each.end_line, each.end_column) == due for each in spans):
            return site
    raise Unclear


def _disagreeing(layer: WrittenLayer, path: Path, draft: Draft) -> Iterator[NodeSite]:
    with suppress(Unreadable):
        for unit in read_units(path, draft.read(path)):
            for site in _calls_in(unit)[:1]:
                others = layer.other_calls(Source(site))
                yield from (NodeSite(unit, each.node) for each in others if not each.agrees_with(layer.call))
