"""Putting the program's torch calls on the tape."""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch import nn

from rnnguard.algebra.site import Site
from rnnguard.runtime.experiments.calls import Function, Treatment, name_of, treatment_of
from rnnguard.runtime.experiments.replay import reason_for
from rnnguard.runtime.experiments.tape import Begun, Skip, Tape
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.interrupts import undoing
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import (
    OwnMode,
    hide_from_compiler,
    is_in_backward,
    is_module_call,
    module_call,
    put_back,
    take_out,
)

_FRAMES_TO_MODULE = 12


def begin(tape: Tape, frame: FrameType, function: Function, args: Any, kwargs: dict[str, Any]) -> Begun | None:
    if treatment_of(function) is Treatment.IGNORED or is_in_backward():
        return None
    return isolated(_begin, tape, frame, function, args, kwargs)


def _begin(tape: Tape, frame: FrameType, function: Function, args: Any, kwargs: dict[str, Any]) -> Begun | None:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or _is_capturing():
        return None
    if name_of(function) == "pad_sequence":
        fill = args[2] if len(args) > 2 else kwargs.get("padding_value", 0.0)
        session.schedule.fills.update([fill] if type(fill) in (int, float) else [])
    try:
        return tape.begin(function, args, kwargs, partial(_place, frame))
    except Exception as error:
        if not (reason := str(error) if isinstance(error, Skip) else reason_for(error)):
            raise
        session.schedule.give_up(reason)
    return None


def finish(tape: Tape, begun: Begun, result: Any) -> None:
    isolated(tape.finish, begun, result)


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _place(frame: FrameType) -> tuple[Site, nn.Module | None]:
    site, above = session.sites.user_site(frame), frame
    for _ in range(_FRAMES_TO_MODULE):
        if is_module_call(above):
            return site, module_call(above)[0]
        above = above.f_back or above
    return site, None


class Recorder(OwnMode):
    """For the calls that the tracer's own mode does not see: inside a recurrent layer, or under `verify`."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        frame, kwargs = sys._getframe(1), kwargs or {}
        begun = begin(self._tape, frame, func, args, kwargs)
        result = session.callers.at(frame, False).call(func, args, kwargs)
        if begun:
            finish(self._tape, begun, result)
        return result


def recorded(tape: Tape, function: Function) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        recorder = Recorder(tape)
        return undoing(partial(take_out, recorder), _call_under, recorder, function, args, kwargs)

    return call if tape.calls or tape.is_open else function


def _call_under(recorder: Recorder, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    put_back(recorder, 1)
    return function(*args, **kwargs)


hide_from_compiler(Recorder.__torch_function__.__code__)
