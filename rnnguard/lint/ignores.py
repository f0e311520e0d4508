"""Ignore comments that no run needed, though the runs checked their lines for what they name."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from rnnguard.algebra.events import Event, IgnoreUnused
from rnnguard.algebra.marks import AssumedRank, Reported
from rnnguard.algebra.values import Unfollowable
from rnnguard.lint.core.conditions import Remark
from rnnguard.lint.core.machine import Machine
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unit
from rnnguard.report.suppression import IgnoredName, ignored_names
from rnnguard.rules.registry import RULES, Rule, verdicts


class IgnoreComments:
    def __init__(self, project: Project) -> None:
        self._project = project
        rules = {name: rule for rule in RULES.values() for name in (rule.code.lower(), rule.name)}
        self._by_line: defaultdict[tuple[Unit, int], list[tuple[IgnoredName, Rule]]] = defaultdict(list)
        for unit in (unit for units in project.units.values() for unit in units):
            for name in ignored_names(unit.text):
                if (rule := rules.get(name.text.lower())) and project.is_on(rule.code, unit.path):
                    for line in name.statement:
                        self._by_line[unit, line].append((name, rule))
        # For each time that a call was met: whether it ruled the mistake out.
        self._decided: dict[tuple[Unit, IgnoredName, Rule], defaultdict[tuple[type, NodeSite], list[bool]]] = {}

    def add(self, machine: Machine, is_whole: bool) -> None:
        """What a run left out might have needed any of the comments that it came to."""
        for event, is_plain in machine.judged if self._by_line else ():
            site = cast(NodeSite, event.site)
            for name, rule in self._by_line.get((site.unit, site.node.lineno), ()):
                calls = self._decided.setdefault((site.unit, name, rule), defaultdict(list))
                calls[type(event), site].append(is_whole and is_plain and _rules_out(rule, event))

    def unused(self) -> Iterator[Remark]:
        for (unit, name, rule), calls in self._decided.items():
            places = ((str(unit.path), unit.cell, line, rule.code) for line in name.statement)
            is_needed = not self._project.raised.isdisjoint(places)
            # A line may also make events of other kinds, of which the rule cannot tell.
            kinds = {kind for (kind, _), times in calls.items() if any(times)}
            if kinds and not is_needed and all(all(times) for (kind, _), times in calls.items() if kind in kinds):
                for verdict in verdicts(IgnoreUnused(_site(unit, name), name.text)):
                    if finding := self._project.reported(verdict.finding()):
                        yield Remark(finding, None, frozenset(), is_only_supposed=False)


def _rules_out(rule: Rule, event: Event) -> bool:
    """After another mistake the rule may not have been asked, and a rank that was assumed may be wrong."""
    if any(each.has(Reported) or each.has(AssumedRank) for each in event.values()):
        return False
    with suppress(Unfollowable):
        return rule.is_decided_by(event)
    return False


def _site(unit: Unit, name: IgnoredName) -> NodeSite:
    """A comment has no node, so an empty statement stands in for it."""
    shown, parsed = unit.lines[name.line - 1], unit.code.split("\n")[name.line - 1]
    column = name.column - (len(shown) - len(parsed))  # a cell's line may have lost its indentation
    start = len(parsed[:column].encode(errors="replace"))
    return NodeSite(
        unit, ast.Pass(lineno=name.line, end_lineno=name.line, col_offset=start, end_col_offset=start + len(name.text))
    )
