"""Running a script or module in this process as the `python` command would. No torch."""

import atexit
import builtins
import marshal
import os
import pkgutil
import re
import runpy
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from importlib.util import MAGIC_NUMBER, decode_source
from types import ModuleType
from typing import NoReturn

from rnnguard.launch import replaced_sources
from rnnguard.report.errors import UsageError
from rnnguard.runtime.tracebacks import hide_our_frames

# Runs the program, and returns the exception that ended it, if one did.
Program = Callable[[], BaseException | None]

_PYC_HEADER_SIZE = 16


def load_script(script: str, arguments: Sequence[str], draft: bytes | None = None) -> Program:
    """`python script arguments`, for a source file, a .pyc, or a directory or zip file with a `__main__.py`.

    A `draft` is run in place of the file's content.
    """
    path = os.path.join(os.getcwd(), script)
    if pkgutil.get_importer(path) is not None:
        return lambda: _run_module("__main__", [script, *arguments], path)
    if draft:
        replaced_sources.remember(path, decode_source(draft))
    try:
        with open(path, "rb") as file:
            content = draft or file.read()
    except OSError as error:
        hint = "; leave it out, as in `rnnguard run train.py`" if re.fullmatch(r"python[\d.]*", script) else ""
        raise UsageError(f"cannot open {script}: {error.strerror}{hint}") from None
    compiled = content.startswith(MAGIC_NUMBER)
    if not compiled:
        _require_readable(script, content)

    def run() -> BaseException | None:
        main = _become_main([script, *arguments], os.path.dirname(os.path.realpath(path)))
        loader = (SourcelessFileLoader if compiled else SourceFileLoader)("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        try:
            code = marshal.loads(content[_PYC_HEADER_SIZE:]) if compiled else compile(content, path, "exec")
            exec(code, vars(main))
        except BaseException as ending:
            return _without_launcher(ending)
        return None

    return run


def _require_readable(script: str, content: bytes) -> None:
    """`python` refuses such a script too, where `compile` would let bad bytes in comments pass."""
    try:
        decode_source(content)
    except (SyntaxError, UnicodeError, LookupError):
        raise UsageError(
            f"cannot decode {script}: save it as UTF-8, or name its encoding on its first line, as in `# coding: gbk`"
        ) from None


def load_module(name: str, arguments: Sequence[str]) -> Program:
    """`python -m name arguments`."""
    return lambda: _run_module(name, ["-m", *arguments], os.getcwd())


def _run_module(name: str, argv: list[str], folder: str) -> BaseException | None:
    by_name = argv[0] == "-m"
    _become_main(argv, folder, always_on_path=not by_name)
    try:
        # What the interpreter itself calls. The public `run_module` would take `__main__` away again at the end,
        # from under threads and atexit handlers.
        runpy._run_module_as_main(name, alter_argv=by_name)  # type: ignore[attr-defined]
    except BaseException as ending:
        if isinstance(ending, SystemExit) and type(ending.__context__).__module__ == "runpy":
            raise UsageError(f"cannot run {name if by_name else argv[0]}: {ending.__context__}") from None
        return _without_launcher(ending)
    return None


def _become_main(argv: list[str], folder: str, always_on_path: bool = False) -> ModuleType:
    sys.argv = argv
    if not sys.flags.safe_path:
        sys.path[0] = folder
    elif always_on_path:
        sys.path.insert(0, folder)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    return main


def _without_launcher(ending: BaseException) -> BaseException:
    return ending.with_traceback(ending.__traceback__ and ending.__traceback__.tb_next)


def show_ending(ending: BaseException | None) -> int:
    """Print what the interpreter prints when a program ends this way, and return its exit status."""
    if ending is None:
        return 0
    if isinstance(ending, SystemExit):
        if ending.code is None or isinstance(ending.code, int):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    hide_our_frames(ending)
    sys.last_type, sys.last_value, sys.last_traceback = type(ending), ending, ending.__traceback__
    try:
        sys.excepthook(type(ending), ending, ending.__traceback__)
    except SystemExit as stop:
        return show_ending(stop)
    except BaseException as failure:
        print("Error in sys.excepthook:", file=sys.stderr)
        sys.__excepthook__(type(failure), _without_launcher(failure), failure.__traceback__)
        print("\nOriginal exception was:", file=sys.stderr)
        sys.__excepthook__(type(ending), ending, ending.__traceback__)
    return 1


def hide_our_frames_in_threads() -> None:
    show = threading.excepthook

    def show_trimmed(failure: threading.ExceptHookArgs) -> None:
        if (error := failure.exc_value) is not None:
            hide_our_frames(error)
            failure = threading.ExceptHookArgs((failure.exc_type, error, error.__traceback__, failure.thread))
        show(failure)

    threading.excepthook = show_trimmed


def wind_down() -> None:
    """Wait for non-daemon threads and run atexit handlers, as the interpreter would next.

    They belong to the program: what they do must be watched, and must count towards the exit status.
    """
    try:
        threading._shutdown()  # type: ignore[attr-defined]
    except KeyboardInterrupt as interrupt:
        show_ending(interrupt)
    atexit._run_exitfuncs()


def exit_interrupted() -> NoReturn:
    """Have the interpreter shut down and then die of SIGINT, which is how a shell knows to stop its loop too."""
    sys.excepthook = lambda *_: None  # the traceback has been shown
    raise KeyboardInterrupt
