"""Putting the mode on a thread's stack, and taking it off. Even an idle mode slows every torch call."""

import os
import threading
from collections.abc import Callable
from sys import is_finalizing
from types import FrameType
from typing import Any, TypeVar

import torch

from rnnguard.runtime.hooks.mode import MODE, leave
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import (
    can_insert_mode,
    has_mode,
    insert_mode,
    is_stack_in_use,
    mode_count,
    put_back,
    take_out,
)

T = TypeVar("T")

_TORCH = os.path.dirname(torch.__file__) + os.sep
# Code that takes the mode off the stack for a while: our hooks, and torch's compilers.
_BORROWERS = os.path.dirname(__file__) + os.sep, _TORCH + "_", _TORCH + "fx" + os.sep


class _AtThreadEnd:
    """Takes the mode out when its thread ends. Left to torch, that could come after the interpreter has gone."""

    _thread = 0

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def __del__(self, is_finalizing: Callable[[], bool] = is_finalizing) -> None:
        # Not while modules are torn down, nor for the other threads' states after a fork.
        if not is_finalizing() and self._thread == threading.get_ident():
            take_out(MODE)


def update(caller: FrameType | None) -> None:
    """Have the mode on this thread's stack, or off it, as is now needed. It also mends what an interrupt has left.

    `caller` is the innermost frame that is not part of this call of ours.
    """
    if not session.needs_mode():
        if mode_count() and has_mode(MODE):
            leave(caller)
    elif not has_mode(MODE) and not _is_borrowed(caller) and can_insert_mode():
        enter()


def enter() -> None:
    session.thread.at_end = session.thread.at_end or _AtThreadEnd()
    insert_mode(MODE)


def without_mode(caller: FrameType | None, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """For a call that is one event, or none: nothing inside it is traced."""
    thread, place = session.thread, 0
    was_untraced = thread.is_untraced
    try:
        thread.is_untraced = True
        place = mode_count() and take_out(MODE)
        return work(*args, **kwargs)
    finally:
        thread.is_untraced = was_untraced
        if place or session.policy.is_tracing or session.updates.is_awaited:
            come_back(place, caller)


def come_back(place: int, caller: FrameType | None) -> None:
    """After the mode was taken out of this place on the stack; 0 if it was not there."""
    if not place:
        update(caller)
    elif session.needs_mode() or is_stack_in_use(caller):
        put_back(MODE, place)


def _is_borrowed(caller: FrameType | None) -> bool:
    """Whether a call at or above this frame may be about to put the mode back."""
    frame = caller
    while frame and not frame.f_code.co_filename.startswith(_BORROWERS):
        frame = frame.f_back
    return frame is not None or is_stack_in_use(caller)
