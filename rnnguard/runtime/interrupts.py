"""Exceptions that come from outside, as by Ctrl-C. No torch.

Python runs a signal's handler when a function starts, when a loop turns, and after a call of C code. So an `__exit__`
that is written in Python may never run. Change state with a context manager that is written in C, or under `undoing`.
"""

import contextlib
import inspect
from collections.abc import Callable
from itertools import islice
from traceback import walk_tb
from types import FrameType
from typing import Any, TypeVar

from rnnguard.report.installed import PACKAGE

T = TypeVar("T")


def undoing(undo: Callable[[], object], work: Callable[..., T], *args: Any) -> T:
    """Like `try` and `finally`, but an `undo` that is interrupted runs again. It must cope with half-done work."""
    try:
        result = work(*args)
        undo()
    except BaseException:
        undo()
        raise
    return result


def is_interrupt(error: BaseException) -> bool:
    """Whether it is no `Exception`, or a signal's handler raised it, as for a timeout."""
    callees = islice(walk_tb(error.__traceback__), 1, None)  # the first frame is still running
    return not isinstance(error, Exception) or any(_is_handler(frame) for frame, _ in callees)


def _is_handler(frame: FrameType) -> bool:
    """A handler is given the frame that it interrupts."""
    if frame.f_back is None or frame.f_code.co_filename.startswith(PACKAGE):
        return False
    names, rest, _, values = inspect.getargvalues(frame)
    others = values.get(rest or "")
    return any(each is frame.f_back for each in (*map(values.get, names), *(others if type(others) is tuple else ())))


def finish_context_managers(error: BaseException) -> None:
    """A `@contextmanager` whose entry or exit was interrupted would clean up only when the traceback is dropped."""
    for frame, _ in reversed(list(walk_tb(error.__traceback__))):
        if frame.f_globals is vars(contextlib):
            frame.clear()
