"""IPython, set up to run a notebook's cells under names that give their places."""

import sys
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from rnnguard.launch.magic_bodies import MagicBodies, with_blank_top


class _Compiler(CachingCompiler):
    filename = "<cell>"

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return self.filename


def _point_to_option(line: str) -> None:
    print("rnnguard: `%rnnguard` is for a kernel; here, `--show-axes` shows the axes", file=sys.stderr)


class NotebookShell(InteractiveShell):
    compile: _Compiler

    @classmethod
    def start(cls) -> "NotebookShell":
        config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
        shell = cls.instance(config=config, compiler_class=_Compiler)
        assert shell.extension_manager is not None
        shell.extension_manager.loaded.add("rnnguard")  # it is watched already
        shell.register_magic_function(_point_to_option, "line", "rnnguard")
        MagicBodies(shell)
        return shell

    def run_as(self, filename: str, text: str) -> BaseException | None:
        """Returns the exception that ended the cell, if one did."""
        self.compile.filename = filename
        result = self.run_cell(text, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        trace = error and error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != filename:
            trace = trace.tb_next
        return error and error.with_traceback(trace)

    def transform_cell(self, raw_cell: str) -> str:
        return with_blank_top(raw_cell, super().transform_cell(raw_cell))

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """It is shown on stderr when the run ends, as a script's is."""

    showsyntaxerror = showindentationerror = showtraceback

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, and there is no window to serve."""

    def init_virtualenv(self) -> None:
        """A kernel does not add `VIRTUAL_ENV` to its path either."""
