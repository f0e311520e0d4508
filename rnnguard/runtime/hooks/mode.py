"""The `TorchFunctionMode` through which every torch call passes."""

from collections.abc import Callable
from sys import _getframe
from types import FrameType
from typing import Any

import torch
from torch import is_grad_enabled
from torch.compiler import is_dynamo_compiling
from torch.nn import functional
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils.data import get_worker_info

from rnnguard.algebra.specs.losses import LOSSES
from rnnguard.experiments import watching
from rnnguard.experiments.recording import recorder, uses
from rnnguard.experiments.recording.calls import name_of
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.hooks.next_line import at_next_line
from rnnguard.runtime.session import session
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.updates import FOLLOWED
from rnnguard.runtime.torch_private import hide_from_compiler, is_in_backward, is_stack_in_use, take_out
from rnnguard.runtime.tracebacks import hide_our_frames
from rnnguard.runtime.tracing.operations import pass_over, trace

Follow = Callable[[Caller, FrameType, Any, tuple[Any, ...], dict[str, Any]], Any]  # makes the call, and learns from it

_DETOUR = handle_torch_function.__code__
# torch leaves these arguments out when it hands the call to a mode, which would change the result.
_DROPPED: dict[Any, str] = {
    functional.l1_loss: "weight",
    functional.mse_loss: "weight",
    functional.huber_loss: "weight",
    torch.chain_matmul: "out",
    torch.Tensor.dim_order: "ambiguity_check",
}


class _Mode(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if is_dynamo_compiling():
            return func(*args, **(kwargs or {}))
        try:
            frame = _getframe(1)
        except ValueError:  # C code may have no Python above it
            return func(*args, **(kwargs or {}))
        if (code := frame.f_code) is _DETOUR:  # an operation written in Python
            frame = _getframe(2)
            if func in _DROPPED and (dropped := frame.f_locals.get(_DROPPED[func])) is not None:
                kwargs = (kwargs or {}) | {_DROPPED[func]: dropped}
            frame = frame.f_back or frame
            code = frame.f_code
        caller = session.callers.get((id(code), frame.f_lasti, is_grad_enabled()))
        try:
            if caller is None or (caller.is_traced and caller not in session.policy.met):
                frame = _behind_other_modes(frame)
                caller = _meet(frame)
            if not session.policy.is_tracing or not caller.is_traced or _is_in_worker():
                result = caller.call(func, args, kwargs)
            else:
                result = record(trace, caller, frame, func, args, kwargs or {})
            if session.updates.is_due and func in FOLLOWED and caller.is_traced:
                isolated(_follow_update, func, args, result)
            if not session.policy.is_tracing and not session.needs_mode():
                at_next_line(frame, leave)
            return result
        except BaseException as error:
            hide_our_frames(error)
            raise


def leave(caller: FrameType | None) -> None:
    """Take the mode off this thread's stack, unless it is needed, or torch is about to hand it a call."""
    if not session.needs_mode() and not is_stack_in_use(caller):
        take_out(MODE)


def _meet(frame: FrameType) -> Caller:
    take_out(MODE)  # a second one: where an interrupt stopped torch itself, it puts the mode back much later
    caller = session.callers.at(frame, is_grad_enabled())
    if caller.is_traced and caller not in session.policy.met:
        session.policy.meet(caller)
        if not is_grad_enabled():
            session.expect_evaluation()
    return caller


def record(
    follow: Follow, caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Follow a call, and put it on the tape if the step has one."""
    session.policy.note_traced_call()
    if session.loops.passes_over(caller) and not (session.schedule.tape and session.schedule.tape.calls):
        return pass_over(caller, func, args, kwargs)
    if session.schedule.tape and name_of(func) in uses.NAMES and not is_in_backward():
        isolated(watching.note_use, session.schedule.tape, frame, name_of(func), args, kwargs)
    tape = session.schedule.tape
    begun = recorder.begin(tape, frame, func, args, kwargs) if tape else None
    result = follow(caller, frame, func, args, kwargs)
    if tape and begun:
        recorder.finish(tape, begun, result)
        if name_of(func) in LOSSES:
            isolated(uses.note_loss, tape, frame, result)
    return result


def _follow_update(func: Any, args: tuple[Any, ...], result: Any) -> None:
    if args and session.updates.note_call(func, args[0], result):
        session.count_step()


def _behind_other_modes(frame: Any) -> FrameType:
    """The caller of an operation that a mode above ours, such as `with torch.device(...)`, has passed down."""
    while frame.f_code.co_name == "__torch_function__" and frame.f_back:
        frame = frame.f_back
        if frame.f_code is _DETOUR:
            frame = frame.f_back.f_back or frame
    return frame


def _is_in_worker() -> bool:
    """A loader's forked worker inherits the mode, but what it learned there could never come back."""
    if get_worker_info() is None:
        return False
    session.start_afresh(is_active=False)
    return True


MODE = _Mode()
hide_from_compiler(_Mode.__torch_function__.__code__)
