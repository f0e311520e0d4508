"""Which expression of the user's program is running. No torch."""

import ast
import linecache
import os
import sys
import warnings
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from itertools import islice
from types import CodeType, FrameType

import executing

from rnnguard.report.cells import filename_of, path_and_cell
from rnnguard.report.finding import Location

TRAMPOLINE = "<rnnguard>"
MAX_REMEMBERED = 50_000  # a program that compiles new code at every step must not fill the memory

# Libraries that run torch on the user's behalf: the line to name is the one that called them.
_MACHINERY = {"torch", "einops", "jaxtyping", "beartype", "contextlib", "tqdm", "accelerate", "lightning"}
_MACHINERY |= {"pytorch_lightning", "lightning_fabric", "lightning_utilities", "transformers"}
# These hand the user's arguments on as they are, so an argument can still be underlined.
_CONDUITS = {f"torch.nn.{name}" for name in ("modules.module", "modules.loss", "modules.rnn", "utils.rnn")}

Span = tuple[int, int, int, int]  # first line, last line, and their offsets in UTF-8 bytes


class _Owner(Enum):
    USER = auto()
    CONDUIT = auto()
    MACHINERY = auto()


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
        lines = [linecache.getline(self.path, number).rstrip("\r\n") for number in range(first, last + 1)]
        if end == 0:  # no columns are known
            start, end = len(lines[0]) - len(lines[0].lstrip()), len(lines[-1].encode(errors="replace"))
        path, cell = path_and_cell(self.path)
        return Location(path, first, _column(lines[0], start), last, _column(lines[-1], end), "\n".join(lines), cell)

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
        return f"{os.path.basename(filename_of(self.locate()))}:{self.span[0]}"


def span_of(node: ast.expr | ast.keyword) -> Span:
    return node.lineno, node.end_lineno or node.lineno, node.col_offset, node.end_col_offset or 0


def _column(line: str, offset: int) -> int:
    return len(line.encode(errors="replace")[:offset].decode(errors="ignore")) + 1 if line else offset + 1


class Sites:
    def __init__(self) -> None:
        # Keyed by id, since hashing a code object is slow. `_owners` keeps each alive, so its id stays its own.
        self._owners: dict[int, tuple[_Owner, CodeType]] = {}
        self._by_instruction: dict[tuple[int, int], SourceSite] = {}
        self._by_span: dict[tuple[int, Span], SourceSite] = {}

    def is_users(self, frame: FrameType) -> bool:
        return (self._owners.get(id(frame.f_code)) or self._new_owner(frame))[0] is _Owner.USER

    def user_site(self, frame: FrameType | None = None) -> SourceSite:
        """The innermost place, at or above `frame`, that is the user's own."""
        frame = frame or sys._getframe(1)
        direct, owners, user, conduit = True, self._owners, _Owner.USER, _Owner.CONDUIT
        while (owner := (owners.get(id(frame.f_code)) or self._new_owner(frame))[0]) is not user and frame.f_back:
            direct = direct and owner is conduit
            frame = frame.f_back
        site = self._by_instruction.get((id(frame.f_code), frame.f_lasti)) or self._new_site(frame)
        return site if direct else site.indirect

    def _new_owner(self, frame: FrameType) -> tuple[_Owner, CodeType]:
        if len(self._owners) > MAX_REMEMBERED:
            for remembered in (self._by_instruction, self._by_span, self._owners):
                remembered.clear()
        known = self._owners[id(frame.f_code)] = _owner(frame), frame.f_code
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


def _owner(frame: FrameType) -> _Owner:
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    package = module.partition(".")[0]
    if module in _CONDUITS or package == "rnnguard" or code.co_qualname == TRAMPOLINE:
        return _Owner.CONDUIT
    is_generated = code.co_filename.startswith(("<eval_with_key>", "<@beartype"))
    return _Owner.MACHINERY if package in _MACHINERY or is_generated else _Owner.USER


def span_at(code: CodeType, instruction: int) -> Span:
    first, last, start, end = next(islice(code.co_positions(), max(instruction, 0) // 2, None))
    first = first or code.co_firstlineno
    return first, last or first, start or 0, end or 0


@cache
def syntax_tree(path: str) -> ast.AST | None:
    with warnings.catch_warnings(action="ignore"):  # Python has already warned about this source
        return executing.Source.for_filename(path).tree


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
