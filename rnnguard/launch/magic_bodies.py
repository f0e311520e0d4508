"""Placing the code that `%%time` and its like run. IPython compiles it under a name that tells no cell and no line."""

import ast
import linecache
import re
import sys
from collections.abc import Callable
from functools import wraps
from itertools import zip_longest
from types import FrameType
from typing import Any

from rnnguard.report.cells import add_body

_MAGICS = [("cell", "capture"), *((kind, name) for kind in ("line", "cell") for name in ("time", "timeit", "prun"))]
_PLACELESS = {"<timed exec>", "<timed eval>", "<magic-timeit>"}


class MagicBodies:
    """Until it is closed, those magics of the shell compile their bodies as lines of the cells that hold them."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.running: list[str] = []  # the names of the magics, outermost first
        found = {(kind, name): shell.find_magic(name, kind) for kind, name in _MAGICS}
        self._originals = {key: magic for key, magic in found.items() if magic}
        for (kind, name), magic in self._originals.items():
            shell.magics_manager.magics[kind][name] = self._placing(magic, kind, name)

    def close(self) -> None:
        for (kind, name), magic in self._originals.items():
            self._shell.magics_manager.magics[kind][name] = magic

    def _placing(self, magic: Callable[..., Any], kind: str, name: str) -> Callable[..., Any]:
        @wraps(magic)
        def run(line: str = "", *cell: str, **scope: Any) -> Any:
            __tracebackhide__ = True
            shell, running = self._shell, self.running
            before = shell.compile, shell.transform_cell
            try:
                self.running = [*running, name]
                if caller := _caller(f"get_ipython().run_{kind}_magic({name!r}, {line!r}"):
                    body = _Body(shell, caller, name, line, *cell)
                    shell.compile, shell.transform_cell = _Compiler(shell.compile, body.name), body.transform
                return magic(line, *cell, **scope)
            finally:
                self.running, (shell.compile, shell.transform_cell) = running, before

        return run


def with_blank_top(typed: str, python: str) -> str:
    """IPython drops the blank lines at a cell's top, which would shift every line number."""

    def blank_lines(text: str) -> int:
        return text[: len(text) - len(text.lstrip())].count("\n")

    return "\n" * (blank_lines(typed) - blank_lines(python)) + python


def _caller(call: str) -> tuple[str, int, str] | None:
    """The file and line where IPython wrote this call for a magic, and what stands before it, as in `y = %time f()`."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        before, found, _ = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0).partition(call)
        if found:
            return frame.f_code.co_filename, frame.f_lineno, before
        frame = frame.f_back
    return None


class _Body:
    """One run of a magic. Each of them hands its code to `transform_cell` before it runs any."""

    def __init__(self, shell: Any, caller: tuple[str, int, str], magic: str, line: str, cell: str = "") -> None:
        self._shell, self._transform = shell, shell.transform_cell
        self._holder, self._number, before = caller
        self._magic, self._line, self._cell = magic, line, cell
        opening = f"{before}{'%%' if cell else '%'}{magic} {line}".rstrip()
        self._typed = f"{opening}\n{cell}".removesuffix("\n").split("\n")
        self._parts_to_come = 2 if magic == "timeit" and cell else 1  # the setup, and then the cell
        self._python: list[str] = []
        self.name = f"{self._holder} (%{magic} at line {self._number})"

    def transform(self, code: str) -> Any:
        self._parts_to_come -= 1
        if not self._parts_to_come:
            self._shell.transform_cell = self._transform
        below = self._cell if code.endswith(self._cell) else ""
        beside = _as_typed(code.removesuffix(below).rstrip("\n"), self._line)
        placed = "\n" * (self._number - 1) + f"{beside}\n{below}"
        python = with_blank_top(placed, self._transform(placed))
        lines = zip_longest(self._python, python.removesuffix("\n").split("\n"), fillvalue="")
        self._python = [earlier or later for earlier, later in lines]
        add_body(self.name, self._python, self._holder, self._number, self._typed)
        # `%prun` hands the result straight to `exec`, which would call a text `<string>`.
        return compile(python, self.name, "exec") if self._magic == "prun" else python


def _as_typed(statement: str, line: str) -> str:
    """The end of the magic's line that means the same. To take the options off, IPython may have changed its spaces."""
    endings = (line[word.start() :] for word in re.finditer(r"\S+", line))
    alike = (each for each in endings if each.split() == statement.split())
    return next((each for each in alike if each == statement or _meaning(each) == _meaning(statement)), statement)


def _meaning(code: str) -> str:
    try:
        return ast.dump(ast.parse(code))
    except SyntaxError:  # it is for IPython to tell
        return code


class _Compiler:
    """The shell's compiler, while a magic runs."""

    def __init__(self, compiler: Any, name: str) -> None:
        self._compiler, self._name = compiler, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiler, name)

    def __call__(self, source: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
        return self._compiler(source, self._name if filename in _PLACELESS else filename, *args, **kwargs)

    def cache(self, python: str, *args: Any, **kwargs: Any) -> str:
        """`%%capture` runs its body as a cell of its own, which asks for its name here."""
        is_body = python.rstrip() == "".join(linecache.getlines(self._name)).rstrip()
        return self._name if is_body else self._compiler.cache(python, *args, **kwargs)
