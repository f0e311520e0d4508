"""The names under which notebook cells are compiled, and the places that they stand for.

The Python that a magic such as `%%time` runs is its *body*. It is compiled under a name of its own, with the line
numbers of its cell. `linecache` has three texts then: the cell as IPython rewrote it, the body, and the cell as typed.
"""

import linecache
import re
import sys
from collections.abc import Sequence

from rnnguard.report.finding import Location
from rnnguard.report.suffixes import is_notebook

_NUMBERED = re.compile(r"(.*):cell (\d+)", re.DOTALL)
_CELL_OF_BODY: dict[str, str] = {}
_NUMBERS: dict[str, int] = {}  # IPython before 8 does not keep them


def with_cell(path: str, cell: int | None) -> str:
    """How a cell is labelled, in reports and as the file name that it is compiled under."""
    return path if cell is None else f"{path}:cell {cell}"


def filename_of(place: Location) -> str:
    """The name under which `linecache` has its source."""
    return _as_typed_if_known(with_cell(place.path, place.cell))


def path_and_cell(filename: str) -> tuple[str, int | None]:
    """A kernel knows neither its notebook nor a cell's position, so there the path is IPython's `Cell In[3]`."""
    filename = cell_of(filename)
    if (numbered := _NUMBERED.fullmatch(filename)) and is_notebook(numbered[1]):
        return numbered[1], int(numbered[2])
    return name_in_kernel(filename) or filename, None


def name_in_kernel(filename: str) -> str | None:
    filename = cell_of(filename)
    ipython = sys.modules.get("IPython.core.getipython")
    shell = ipython and ipython.get_ipython()
    describe = getattr(getattr(shell, "compile", None), "format_code_name", None)  # new in IPython 8
    if describe and (words := describe(filename)):
        name = " ".join(words)
    elif filename in _NUMBERS:
        name = f"Cell In[{_NUMBERS[filename]}]"
    else:
        return None
    if entry := linecache.cache.get(_as_typed_if_known(filename)):
        linecache.cache[name] = entry  # comments that suppress a finding are looked up by its path
    return name


def note_number(filename: str, number: int) -> None:
    _NUMBERS[filename] = number


def cell_of(filename: str) -> str:
    """For a body, the name of its cell. Any other name stands for itself."""
    return _CELL_OF_BODY.get(filename, filename)


def shown_for(filename: str) -> str:
    """The name of the lines that a reader knows, for code that was compiled under this name."""
    return _as_typed(cell_of(filename)) if filename in _CELL_OF_BODY else filename


def add_body(name: str, python: Sequence[str], holder: str, line: int, typed: Sequence[str]) -> None:
    """`holder` is the cell or body in which the magic's own lines were `typed`, from `line` on. Lines have no ends."""
    cell = _CELL_OF_BODY[name] = cell_of(holder)
    lines = [each.rstrip("\n") for each in linecache.getlines(_as_typed_if_known(cell))]
    lines += [""] * (line - len(lines))
    lines[line - 1 : line - 1 + len(typed)] = typed
    _remember(_as_typed(cell), lines)
    _remember(name, python)


def _remember(name: str, lines: Sequence[str]) -> None:
    entry = sum(map(len, lines)), None, [f"{line}\n" for line in lines], name
    if linecache.cache.get(name) != entry:  # so that all runs of a cell share one copy
        linecache.cache[name] = entry


def _as_typed(filename: str) -> str:
    return f"{filename} (as typed)"


def _as_typed_if_known(filename: str) -> str:
    return _as_typed(filename) if _as_typed(filename) in linecache.cache else filename
