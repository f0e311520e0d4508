"""Running a notebook's cells in order through IPython, as "Run All" would. The file is only read."""

import os
import re
import sys
import traceback
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from rnnguard.launch.script import Program
from rnnguard.report.cells import with_cell
from rnnguard.report.errors import UsageError

# Left out, so that a traceback holds only the cell's lines, and `%%capture` cannot swallow an error.
# Above indented code `%%time` stays: IPython would take the indentation off the text that findings show.
_TIMED_OR_CAPTURED = re.compile(r"\A(\s*)%%(?:time[ \t]*(?=\n+\S)|capture[ \t]*)$", re.MULTILINE)


def load_notebook(path: Path, cells: Mapping[int, str], arguments: Sequence[str]) -> Program:
    if find_spec("IPython") is None:
        raise UsageError("running a notebook takes IPython: install it with `python -m pip install ipython`")

    def run() -> BaseException | None:
        from rnnguard.launch.notebook_shell import NotebookShell

        shell = NotebookShell.start()
        os.chdir(path.parent)
        sys.argv, sys.path[0] = [str(path), *arguments], str(path.parent)
        os.environ.setdefault("MPLBACKEND", "Agg")  # or `plt.show()` would wait for a window to be closed
        for number, text in cells.items():
            if ending := shell.run_as(with_cell(str(path), number), _TIMED_OR_CAPTURED.sub(r"\1", text)):
                sys.excepthook = traceback.print_exception  # Python's own would look for the cell's text on disk
                return ending
        return None

    return run
