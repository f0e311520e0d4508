"""When the mode is on a thread's stack.

Even an idle mode slows every torch call. So while the tracer sleeps, and a lookout can tell of new code instead, the
mode is taken off: the thread dozes. The mode comes back for new code, and whenever the tracer wakes.
"""

import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from sys import _getframe, is_finalizing
from types import CodeType

import torch

from rnnguard.runtime.hooks.lookout import Lookout, free_tool
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import (
    can_insert_mode,
    compiled_graphs,
    hide_from_compiler,
    insert_mode,
    is_in_backward,
    is_stack_in_use,
    put_back,
    take_out,
)
from rnnguard.runtime.tracebacks import PACKAGE

_TORCH, _LAYERS = (os.path.dirname(str(package.__file__)) + os.sep for package in (torch, torch.nn))
DOZING = -1  # in place of a place on the stack


class _Membership:
    """Takes the mode out when its thread ends. Left to torch, that could come after the interpreter has gone."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        insert_mode(MODE)

    def __del__(self, is_finalizing: Callable[[], bool] = is_finalizing) -> None:
        # Not while modules are torn down, nor for the other threads' states after a fork.
        if not is_finalizing() and self._thread == threading.get_ident():
            take_out(MODE)


def join() -> None:
    """Have the mode on this thread's stack."""
    if session.thread.suspended_at:
        resume()
    elif session.thread.membership is None:
        session.thread.membership = _Membership()
    else:
        _rouse()


def suspend() -> None:
    """Take it out until `resume`, or until a recurrent layer or a loader needs it."""
    if place := step_aside():
        session.thread.suspended_at = place


def resume() -> None:
    thread = session.thread
    if place := thread.suspended_at:
        thread.suspended_at = 0
        come_back(place)


def leave() -> None:
    thread = session.thread
    # While the mode handles a call it is off the stack, and torch will put it back: it then stays, idle.
    if thread.is_dozing or thread.suspended_at or take_out(MODE):
        thread.membership, thread.suspended_at, thread.is_dozing = None, 0, False


def step_aside() -> int:
    """Keep the mode off the stack until `come_back`. Returns its place there, or 0 if this thread has none."""
    thread = session.thread
    if thread.is_dozing:
        thread.is_dozing = False
        return DOZING
    return take_out(MODE)


def come_back(place: int) -> None:
    is_calm = session.lookout and session.vigil.listening <= 0 and not (session.updates.is_awaited and session.watches)
    if is_calm and (place == DOZING or _may_doze()):
        session.thread.is_dozing = True
    elif place == DOZING:
        session.thread.is_dozing = True
        _rouse()
    else:
        put_back(MODE, place)


def settle() -> None:
    """Have the mode on the stack, or off it, as the tracer now needs it."""
    if session.lookout and not is_in_backward() and (place := step_aside()):
        come_back(place)


def _may_doze() -> bool:
    # Dynamo would compile again for each state of the stack.
    if not session.lookout or compiled_graphs() or is_stack_in_use(_getframe()):
        return False
    session.lookout.arm()
    return True


def _rouse() -> None:
    if session.thread.is_dozing and can_insert_mode():
        session.thread.is_dozing = False
        insert_mode(MODE)


def _listen() -> None:
    session.vigil.listen()
    _rouse()


def _is_the_programs(code: CodeType) -> bool:
    """torch's layers are parts of the model. The rest of torch, like rnnguard, may be rearranging the stack."""
    return code.co_filename.startswith(_LAYERS) or not code.co_filename.startswith((PACKAGE, _TORCH))


def post_lookout(undo: ExitStack) -> None:
    if (tool := free_tool()) is None:
        return
    session.lookout = Lookout(tool, _is_the_programs, _listen, settle)
    for callback in session.lookout.callbacks.values():
        hide_from_compiler(callback.__code__)
    undo.callback(dismiss_lookout)


def dismiss_lookout() -> None:
    lookout, session.lookout = session.lookout, None
    if lookout:
        lookout.close()
