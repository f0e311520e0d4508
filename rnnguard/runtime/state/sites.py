"""Which expression of the user's program is running. No torch."""

import ast
import linecache
import os
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType

import executing

from rnnguard.report.cells import path_and_cell, shown_for, with_cell
from rnnguard.report.finding import Location
from rnnguard.report.installed import installed_package, is_installed
from rnnguard.report.spans import Span, location_of, span_of
from rnnguard.runtime.silence import without_warnings
from rnnguard.runtime.state.owners import Owner, file_of, owner_of

MAX_REMEMBERED = 50_000  # a program that compiles new code at every step must not fill the memory


@dataclass(eq=False)
class SourceSite:
    path: str
    span: Span
    node: ast.AST | None = None
    scope: int = 0  # tells apart the functions that use one variable name

    @property
    def code(self) -> str:
        return "".join(linecache.getlines(self.path))

    def locate(self, argument: int | None = None) -> Location:
        span = self.span
        if argument is not None and isinstance(self.node, ast.Call) and span[0] == span[1]:
            given = self.node.args[: argument + 1]
            if len(given) > argument and not any(isinstance(each, ast.Starred) for each in given):
                span = span_of(given[-1])
        return self._location(span)

    def locate_part(self, part: ast.expr | ast.keyword) -> Location:
        return self._location(span_of(part))

    def _location(self, span: Span) -> Location:
        first, last, start, end = span
        lines, shown = (
            [linecache.getline(name, number).rstrip("\r\n") for number in range(first, last + 1)]
            for name in (self.path, shown_for(self.path))
        )
        if end == 0:  # no columns are known
            start, end = len(lines[0]) - len(lines[0].lstrip()), len(lines[-1].encode(errors="replace"))
        return location_of((first, last, start, end), *path_and_cell(self.path), shown, lines)

    @cached_property
    def indirect(self) -> "SourceSite":
        """The same place, for what happens somewhere inside its call."""
        return SourceSite(self.path, self.span, None, self.scope)

    @cached_property
    def callee(self) -> str | None:
        name = ast.unparse(self.node.func).removesuffix(".forward") if isinstance(self.node, ast.Call) else ""
        return name if name and "(" not in name else None

    def __str__(self) -> str:
        return self._name

    @cached_property
    def _name(self) -> str:
        return f"{os.path.basename(with_cell(*path_and_cell(self.path)))}:{self.span[0]}"


class Sites:
    def __init__(self) -> None:
        # Keyed by id, since hashing a code object is slow. `_owners` keeps each alive, so its id stays its own.
        self._owners: dict[int, tuple[Owner, CodeType]] = {}
        self._own_packages: set[Path] = set()
        self._by_instruction: dict[tuple[int, int], SourceSite] = {}
        self._by_span: dict[tuple[int, Span], SourceSite] = {}

    def is_users(self, frame: FrameType) -> bool:
        return self._owner(frame) is Owner.USER

    def user_site(self, frame: FrameType | None = None) -> SourceSite:
        """The innermost place, at or above `frame`, that is the user's own; failing that, a library's."""
        start = frame = frame or sys._getframe(1)
        direct, owners, user, conduit = True, self._owners, Owner.USER, Owner.CONDUIT
        while (owner := (owners.get(id(frame.f_code)) or self._new_owner(frame))[0]) is not user and frame.f_back:
            direct = direct and owner is conduit
            frame = frame.f_back
        if owner is not user:
            frame, direct = self._innermost(start, Owner.LIBRARY) or frame, False
        site = self._by_instruction.get((id(frame.f_code), frame.f_lasti)) or self._new_site(frame)
        return site if direct else site.indirect

    def claim(self, path: object) -> None:
        """Count the installed package that holds this file as the user's: it is what they run, or test."""
        package = installed_package(path) if type(path) is str else None
        if package and package not in self._own_packages:
            self._own_packages.add(package)
            self._owners.update({key: (Owner.USER, code) for key, code in self._codes_of(package)})

    def claim_caller(self) -> None:
        """For when rnnguard is asked to check something, and all the code that is running is installed."""
        frame = self._innermost(sys._getframe(), Owner.LIBRARY, Owner.USER)
        outer = self._innermost(frame, Owner.USER)
        if frame and (outer is None or is_installed(file_of(outer))):
            self.claim(file_of(frame))

    def _codes_of(self, package: Path) -> list[tuple[int, CodeType]]:
        libraries = ((key, code) for key, (owner, code) in list(self._owners.items()) if owner is Owner.LIBRARY)
        return [(key, code) for key, code in libraries if installed_package(code.co_filename) == package]

    def _innermost(self, frame: FrameType | None, *owners: Owner) -> FrameType | None:
        while frame and self._owner(frame) not in owners:
            frame = frame.f_back
        return frame

    def _owner(self, frame: FrameType) -> Owner:
        return (self._owners.get(id(frame.f_code)) or self._new_owner(frame))[0]

    def _new_owner(self, frame: FrameType) -> tuple[Owner, CodeType]:
        if len(self._owners) > MAX_REMEMBERED:
            for remembered in (self._by_instruction, self._by_span, self._owners):
                remembered.clear()
        self.claim(getattr(sys.modules.get("__main__"), "__file__", None))
        known = self._owners[id(frame.f_code)] = owner_of(frame, self._own_packages), frame.f_code
        return known

    def _new_site(self, frame: FrameType) -> SourceSite:
        code = frame.f_code
        span = span_at(code, frame.f_lasti)
        # One call can run at two instructions, once the interpreter has specialised it.
        site = self._by_span.get((id(code), span))
        if site is None:
            linecache.lazycache(code.co_filename, frame.f_globals)
            syntax_tree(code.co_filename)
            node = executing.Source.executing(frame).node
            site = self._by_span[id(code), span] = SourceSite(code.co_filename, span, node, id(code))
        self._by_instruction[id(code), frame.f_lasti] = site
        return site


def span_at(code: CodeType, instruction: int) -> Span:
    first, last, start, end = next(islice(code.co_positions(), max(instruction, 0) // 2, None))
    first = first or code.co_firstlineno
    return first, last or first, start or 0, end or 0


@cache
def syntax_tree(path: str) -> ast.AST | None:
    return without_warnings(None, executing.Source.for_filename, path).tree  # Python has already warned about it


def definition_site(code: CodeType) -> SourceSite:
    """The `def` line of a function."""
    node = _definitions(code.co_filename).get(code.co_firstlineno)
    line = node.lineno if node else code.co_firstlineno
    return SourceSite(code.co_filename, (line, line, 0, 0))


def return_site(code: CodeType) -> SourceSite:
    """A function's `return` statement, if it has only one."""
    node = _definitions(code.co_filename).get(code.co_firstlineno)
    returned = [each.value for each in ast.walk(node) if isinstance(each, ast.Return) and each.value] if node else []
    return SourceSite(code.co_filename, span_of(returned[0])) if len(returned) == 1 else definition_site(code)


@cache
def _definitions(path: str) -> dict[int, ast.FunctionDef]:
    """By the line on which each one's code starts."""
    tree = syntax_tree(path)
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)) if tree else ()
    return {min([each.lineno, *(line.lineno for line in each.decorator_list)]): each for each in functions}
