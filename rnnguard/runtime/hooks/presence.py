"""When the mode is on a thread's stack.

Even an idle mode slows every torch call. So while the tracer sleeps, and a lookout can tell of new code instead, the
mode is taken off: the thread dozes. The mode comes back for new code, and whenever the tracer wakes.
"""

import os
import threading
from collections.abc import Callable
from sys import _getframe, is_finalizing
from types import CodeType, FrameType

import torch

from rnnguard.report.installed import PACKAGE
from rnnguard.runtime.hooks.lookout import Lookout, free_tool, release_tools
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

_TORCH, _LAYERS = (os.path.dirname(str(package.__file__)) + os.sep for package in (torch, torch.nn))
# Code that takes the mode off the stack for a while: our hooks, and torch's compilers.
_BORROWERS = os.path.dirname(__file__) + os.sep, _TORCH + "_", _TORCH + "fx" + os.sep
DOZING = -1  # in place of a place on the stack


class _AtThreadEnd:
    """Takes the mode out when its thread ends. Left to torch, that could come after the interpreter has gone."""

    _thread = 0

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def __del__(self, is_finalizing: Callable[[], bool] = is_finalizing) -> None:
        # Not while modules are torn down, nor for the other threads' states after a fork.
        if not is_finalizing() and self._thread == threading.get_ident():
            take_out(MODE)


def join(caller: FrameType | None) -> None:
    """Have the mode on this thread's stack. `caller` is the innermost frame that is not part of this call of ours."""
    if session.thread.suspended_at:
        resume()
    elif not session.thread.has_joined:
        session.thread.at_end = session.thread.at_end or _AtThreadEnd()
        session.thread.has_joined = True
        insert_mode(MODE)
    elif session.thread.is_dozing:
        _rouse()
    else:
        recover(caller)


def join_and_step_aside(caller: FrameType | None) -> int:
    """For a thread that is older than the guard, or one where the mode is suspended or lost."""
    if not session.is_active or is_in_backward():
        return 0
    join(caller)
    return step_aside()


def recover(caller: FrameType | None) -> None:
    """An interrupt can land between taking the mode out and putting it back, in our code or in torch's."""
    thread = session.thread
    if thread.has_joined and not thread.only_watch and not _is_borrowed(caller) and can_insert_mode():
        insert_mode(MODE)
        thread.suspended_at, thread.is_dozing, thread.is_attending = 0, False, False
        session.vigil.wake()


def _is_borrowed(caller: FrameType | None) -> bool:
    """Whether a call at or above this frame may be about to put the mode back."""
    frame = caller
    while frame and not frame.f_code.co_filename.startswith(_BORROWERS):
        frame = frame.f_back
    return frame is not None or is_stack_in_use(caller)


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
        thread.has_joined, thread.suspended_at, thread.is_dozing = False, 0, False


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
        insert_mode(MODE)
        session.thread.is_dozing = False


def _listen() -> None:
    session.vigil.listen()
    _rouse()


def _pause() -> None:
    try:
        settle()
    except BaseException:
        recover(_getframe(2))
        raise


def _is_the_programs(code: CodeType) -> bool:
    """torch's layers are parts of the model. The rest of torch, like rnnguard, may be rearranging the stack."""
    return code.co_filename.startswith(_LAYERS) or not code.co_filename.startswith((PACKAGE, _TORCH))


def post_lookout() -> None:
    if (tool := free_tool()) is None:
        return
    session.lookout = Lookout(tool, _is_the_programs, _listen, _pause)
    for callback in session.lookout.callbacks.values():
        hide_from_compiler(callback.__code__)


def dismiss_lookout() -> None:
    session.lookout = None
    release_tools()
