"""The names under which notebook cells are compiled, and the places that they stand for."""

import linecache
import re
import sys

from rnnguard.report.finding import Location
from rnnguard.report.suffixes import is_notebook

_NUMBERED = re.compile(r"(.*):cell (\d+)", re.DOTALL)


def with_cell(path: str, cell: int | None) -> str:
    """How a cell is labelled, in reports and as the file name that it is compiled under."""
    return path if cell is None else f"{path}:cell {cell}"


def filename_of(place: Location) -> str:
    """The name under which `linecache` has its source."""
    return with_cell(place.path, place.cell)


def path_and_cell(filename: str) -> tuple[str, int | None]:
    """A kernel knows neither its notebook nor a cell's position, so there the path is IPython's `Cell In[3]`."""
    if (numbered := _NUMBERED.fullmatch(filename)) and is_notebook(numbered[1]):
        return numbered[1], int(numbered[2])
    return name_in_kernel(filename) or filename, None


def name_in_kernel(filename: str) -> str | None:
    ipython = sys.modules.get("IPython.core.getipython")
    shell = ipython and ipython.get_ipython()
    describe = getattr(getattr(shell, "compile", None), "format_code_name", None)  # new in IPython 8
    if not describe or not (words := describe(filename)):
        return None
    name = " ".join(words)
    if filename in linecache.cache:  # comments that suppress a finding are looked up by its path
        linecache.cache[name] = linecache.cache[filename]
    return name
