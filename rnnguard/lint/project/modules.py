"""The files being linted: their syntax trees, and which one an import means."""

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from rnnguard.algebra.axes_log import AxesLog
from rnnguard.lint.project import tokens
from rnnguard.lint.project.gaps import Gaps
from rnnguard.lint.project.notebooks import read_cells
from rnnguard.lint.project.sources import Unit, Unreadable, decode
from rnnguard.lint.project.variables import VariableLog
from rnnguard.report.coverage import Skipped
from rnnguard.report.finding import Finding
from rnnguard.report.settings import Settings
from rnnguard.report.suffixes import is_notebook

# These are modelled or unknown, even where their source is among the files.
LIBRARIES = frozenset({"torch", "numpy", "einops", "sklearn", "jaxtyping", "rnnguard", *sys.stdlib_module_names})


class ResolvedImport(NamedTuple):
    file: Path
    name: str  # empty for the module itself
    alias: str


class Project:
    def __init__(self, settings_for: Callable[[Path], Settings], gaps: Gaps) -> None:
        self.gaps = gaps
        self._settings_for = settings_for
        self.units: dict[Path, list[Unit]] = {}
        self.written_layers: dict[Path, set[str]] = {}  # attention and cells that are written out, and their users
        self.has_written_cell = False
        self.within_reach: set[Path] = set()  # imports of other files are not followed
        self.leading_names: dict[Path, dict[str, int]] = {}  # in each file, those that can lead to a recurrent layer
        self.options: set[str] = set()  # the names of the command-line options
        self.axes_log: AxesLog | None = None
        self.variables: VariableLog | None = None
        self.interrupt: Callable[[], None] = lambda: None  # it raises when the result is no longer wanted
        self.every_way = False  # follow each setting that changes what a model does, and keep all that is found then
        self.idle: set[tuple[ast.AST, bool]] = set()  # functions that were given up, and whether under a condition
        self.idle_reshapes: set[ast.AST] = set()  # calls whose dropped result had the sizes of their input
        self.raised: set[tuple[str, int | None, int, str]] = set()  # each finding's lines and code, reported or not
        self._trees: dict[Path, list[tuple[Unit, ast.Module]]] = {}
        # A module is known by its path without `.py`, and a package by its folder's.
        self._modules: dict[str, Path | None] = {}
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        self._roots: dict[tuple[str, str], str | None] = {}

    def add(self, path: Path, content: bytes) -> None:
        if is_notebook(path):
            self.units[path] = read_cells(path, content)
            return
        self.units[path] = [Unit(path, decode(content))]
        module, file = module_of(path), path
        while module:
            known = module in self._modules
            self._modules[module] = file if module == module_of(path) else self._modules.get(module)
            if known:
                break
            parent, _, name = module.rpartition("/")
            self._by_name[name].append(module)
            module = parent

    def trees(self, path: Path) -> list[tuple[Unit, ast.Module]]:
        """A file's parsed units. One that does not parse is reported once, and left out."""
        if path not in self._trees:
            self.interrupt()
            self._trees[path] = []
            for unit in self.units[path]:
                try:
                    self._trees[path].append((unit, unit.parse()))
                except Unreadable as error:
                    self.gaps.unreadable.append(
                        Skipped(str(path), f"cell {unit.cell}: {error}" if unit.cell else str(error))
                    )
        return self._trees[path]

    def reported(self, finding: Finding) -> Finding | None:
        """As the settings and the comments of its file have it."""
        path = Path(finding.path)
        unit = next(each for each in self.units[path] if each.cell == finding.location.cell)
        lines = range(finding.line, finding.location.end_line + 1)
        self.raised.update((finding.path, unit.cell, line, finding.code) for line in lines)
        return self._settings_for(path.parent).reported(finding, unit.text)

    def is_on(self, code: str, path: Path) -> bool:
        return self._settings_for(path.parent).is_on(code, path)

    def has_module(self, module: str) -> bool:
        return module in self._modules

    def file_of(self, module: str) -> Path | None:
        return self._modules.get(module)

    def package_of(self, path: Path) -> str:
        """The outermost package that holds a file; empty if there is none."""
        package, folder = "", path.as_posix().rpartition("/")[0]
        while folder:
            package = folder if self.file_of(folder) else package
            folder = folder.rpartition("/")[0]
        return package

    def resolve(self, importer: Path, name: str, level: int = 0) -> str | None:
        """The module that `import name` means in a file; `level` counts its leading dots."""
        first, *rest = name.split(".")
        if not level and first in LIBRARIES:
            return None
        if level:
            root: str | None = "/".join(filter(None, [importer.as_posix().rsplit("/", level)[0], first]))
        else:
            key = (importer.as_posix().rpartition("/")[0], first)
            if key not in self._roots:
                self._roots[key] = self._top_level(*key)
            root = self._roots[key]
        module = "/".join([root, *rest]) if root else None
        return module if module in self._modules else None

    def resolved(self, importer: Path, imports: list[tokens.Import]) -> Iterator[ResolvedImport]:
        """Those of a file's imports that lead to another of the files."""
        for level, package, name, alias in imports:
            base = self.resolve(importer, package, level) if level or package else ""
            if base is None:
                continue
            module = f"{base}/{name}" if base else self.resolve(importer, name)
            if module and (file := self.file_of(module)):
                yield ResolvedImport(file, "", alias)
            if file := self.file_of(base):
                yield ResolvedImport(file, name, alias)

    def _top_level(self, folder: str, name: str) -> str | None:
        candidates = self._by_name.get(name, [])
        if not candidates:
            return None
        beside = []
        while folder:
            beside += [f"{folder}/{name}"] if f"{folder}/{name}" in self._modules else []
            folder = folder.rpartition("/")[0]
        # Next to the script or above it; or else the only such package, as in a `src` layout.
        outermost = [each for each in beside or candidates[:2] if not self.file_of(each.rpartition("/")[0])]
        if beside:
            return (outermost or beside)[0]
        return outermost[0] if outermost and len(candidates) == 1 and self.file_of(outermost[0]) else None


def module_of(path: Path) -> str:
    return path.as_posix().removesuffix(".py").removesuffix("/__init__")
