"""Places in the linted source."""

import ast
from collections.abc import Hashable
from typing import NamedTuple

from rnnguard.lint.project.sources import Unit
from rnnguard.report.cells import with_cell
from rnnguard.report.coverage import Skipped
from rnnguard.report.finding import Location
from rnnguard.report.spans import location_of, span_of
from rnnguard.report.terminal import printable

Node = ast.expr | ast.stmt | ast.arg


class NodeSite(NamedTuple):
    unit: Unit
    node: Node
    described: str = ""  # stands for the file and line, where the place is out of sight

    @property
    def code(self) -> str:
        return self.unit.code

    @property
    def scope(self) -> Hashable:
        """The innermost `def` above it that is indented less."""
        indent = self.node.col_offset
        for number in range(self.node.lineno, 0, -1):
            line = self.unit.lines[number - 1]
            if (text := line.lstrip()) and text[0] not in "#)" and len(line) - len(text) < indent:
                if text.startswith(("def ", "async def ")):
                    return self.unit.path, self.unit.cell, number
                indent = len(line) - len(text)
        return self.unit.path

    def locate(self, argument: int | None = None) -> Location:
        node = self.node
        if isinstance(node, ast.Call) and argument is not None and argument < len(node.args):
            node = node.args[argument]
        return self.locate_part(node)

    def locate_part(self, node: Node | ast.keyword) -> Location:
        first, last, *_ = span = span_of(node)
        shown, parsed = self.unit.lines[first - 1 : last], self.unit.code_lines[first - 1 : last]
        return location_of(span, str(self.unit.path), self.unit.cell, shown, parsed)

    def order(self) -> tuple[str, int, int]:
        return str(self.unit.path), self.unit.cell or 0, self.node.lineno

    def skipped(self, reason: str) -> Skipped:
        cell = f"cell {self.unit.cell}, " if self.unit.cell else ""
        return Skipped(
            str(self.unit.path), f"{cell}line {self.node.lineno}: {reason}", self.unit.cell, self.node.lineno
        )

    def __str__(self) -> str:
        return self.described or f"{printable(with_cell(self.unit.path.name, self.unit.cell))}:{self.node.lineno}"
