"""The axes that each mention of a variable has, for an editor to show."""

import ast
from collections.abc import Collection
from pathlib import Path

from rnnguard.algebra.axes import Layout
from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.project.sites import Node, NodeSite
from rnnguard.lint.project.sources import Unit


class VariableLog:
    """The first value stands for all: scripts are run first, and a loop's last batch may be short."""

    def __init__(self, paths: Collection[Path]) -> None:
        self._paths = paths
        self._run: dict[NodeSite, Layout] = {}
        self.layouts: dict[NodeSite, Layout] = {}

    def note(self, unit: Unit, node: Node, result: object) -> None:
        value = result.data if isinstance(result, Packed) else result
        is_variable = isinstance(value, Value) and isinstance(node, (ast.Name, ast.Attribute, ast.arg))
        if is_variable and unit.path in self._paths and isinstance(value, Value) and value.layout:
            self._run.setdefault(NodeSite(unit, node), value.layout)

    def end_run(self, is_final: bool) -> None:
        """One that is not final is made again, knowing more."""
        if is_final:
            self.layouts = self._run | self.layouts
        self._run = {}
