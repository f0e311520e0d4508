"""A place in the user's program, as each front end presents it."""

import ast
from collections.abc import Hashable
from typing import Protocol

from rnnguard.report.finding import Location


class Site(Protocol):
    """One expression in the source. Hashable, and equal each time that expression is met."""

    @property
    def node(self) -> ast.AST | None: ...

    @property
    def code(self) -> str:
        """The Python of the whole file or cell, in which `node` has its place."""

    @property
    def scope(self) -> Hashable:
        """Equal for the sites of one function."""

    def locate(self, argument: int | None = None) -> Location:
        """The span of the expression, or of one positional argument if it is a call that has it."""

    def locate_part(self, part: ast.expr | ast.keyword) -> Location:
        """The span of something inside `node`."""

    def __hash__(self) -> int: ...

    def __str__(self) -> str:
        """As in `model.py:12`."""
