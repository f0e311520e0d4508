"""Running a function once the torch call under way has returned. No torch.

While a mode handles a call, torch has taken it off the stack, and later puts it back. So it cannot leave by itself.
"""

from collections.abc import Callable
from functools import partial
from sys import gettrace, settrace
from types import FrameType


def at_next_line(frame: FrameType, work: Callable[[FrameType], None]) -> None:
    """Through Python's trace function, for that moment only. Nothing happens if a debugger or the like holds it."""
    if gettrace() is None:
        frame.f_trace = partial(_arrive, work)
        settrace(_pass)


def _pass(*_: object) -> None:
    """No other frame is traced."""


def _arrive(work: Callable[[FrameType], None], frame: FrameType, *_: object) -> None:
    frame.f_trace = None
    if gettrace() is _pass:
        settrace(None)
    work(frame)
