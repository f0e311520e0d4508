"""Which layers the runs came to, which they did not, and what they left out to save time."""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

from rnnguard.algebra.evidence.names import name_of
from rnnguard.lint.core.machine import LayerSeen, Machine, Shortcut
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unit
from rnnguard.report.coverage import CheckedLayer, Coverage, Skipped

_BUILDING = re.compile(r"nn\.(?:LSTM|GRU|RNN)(?:Cell)?\(")


class CoverageOfRuns:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._built: set[NodeSite] = set()
        self._uses: list[LayerSeen] = []
        self._shortcuts: dict[NodeSite, Shortcut] = {}
        self._in_variants: list[LayerSeen] = []  # with other settings, under which only layouts are judged

    def add(self, machine: Machine) -> None:
        self._built |= machine.layers_built
        self._uses += machine.layer_uses
        self._shortcuts |= machine.shortcuts

    def add_variant(self, machine: Machine) -> None:
        self._in_variants += (each for each in machine.layer_uses if each.is_certain)

    def checked(self) -> tuple[CheckedLayer, ...]:
        certain = {(each.site, each.use.name) for each in self._uses if each.is_certain}
        uses = {
            (seen.site, seen.use.name, seen.use.is_layout_known)
            for seen in (*self._uses, *self._in_variants)
            if seen.is_certain and (seen.site, seen.use.name) in certain
        }
        layers = tuple(CheckedLayer.at(site.locate(), name, is_known) for site, name, is_known in uses)
        return tuple(sorted((Coverage() | Coverage(layers)).layers))

    def unchecked(self, files: list[Path]) -> list[Skipped]:
        known = {(site.unit, site.node.lineno) for site in self._built}
        written = {site for path in files for site in _buildings(self._project, path, known)}
        unreached = (self._built | written).difference(*(seen.built for seen in self._uses))
        reasons = dict.fromkeys(unreached, "no call of this layer was reached")
        certain = {seen.site for seen in self._uses if seen.is_certain}
        conditional = (seen.site for seen in self._uses if seen.site not in certain)
        reasons |= dict.fromkeys(conditional, "this layer call depends on a condition that only running would settle")
        partly = (site for each in self._in_variants for site in (each.site, *each.built) if site in reasons)
        reasons |= dict.fromkeys(partly, "only some settings lead to this layer, so its sizes were not checked")
        return [site.skipped(reasons[site]) for site in sorted(reasons, key=NodeSite.order)]

    def shortcuts(self) -> list[Skipped]:
        return [site.skipped(self._shortcuts[site].value) for site in sorted(self._shortcuts, key=NodeSite.order)]


def _buildings(project: Project, path: Path, known: set[tuple[Unit, int]]) -> Iterator[NodeSite]:
    """Each `nn.LSTM(...)` and its like that is not on a known line, wherever in a file it stands."""
    if any(_BUILDING.search(unit.code) for unit in project.units[path]):
        for unit, tree in project.trees(path):
            numbers = (unit.code.count("\n", 0, found.start()) + 1 for found in _BUILDING.finditer(unit.code))
            for node in _nodes_on(tree, [number for number in numbers if (unit, number) not in known]):
                if isinstance(node, ast.Call) and _BUILDING.fullmatch(_called(node)):
                    yield NodeSite(unit, node)


def _called(call: ast.Call) -> str:
    return f"{name_of(call.func.value)}.{call.func.attr}(" if isinstance(call.func, ast.Attribute) else ""


def _nodes_on(tree: ast.Module, lines: list[int]) -> Iterator[ast.AST]:
    """Far quicker than a walk of the whole tree."""
    pending: list[ast.AST] = [tree] if lines else []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.stmt) and bisect_left(lines, node.lineno) == bisect_left(
            lines, (node.end_lineno or 0) + 1
        ):
            continue
        yield node
        pending += ast.iter_child_nodes(node)
