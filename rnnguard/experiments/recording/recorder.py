"""Putting the program's torch calls on the tape."""

import inspect
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import FrameType
from typing import Any

import torch
from torch import nn

from rnnguard.algebra.experiments import Action
from rnnguard.algebra.site import Site
from rnnguard.experiments.recording.calls import Function, Treatment, draws_noise, name_of, treatment_of
from rnnguard.experiments.recording.slots import MaskLacked
from rnnguard.experiments.recording.tape import Begun, Tape
from rnnguard.experiments.runners.replay import reason_for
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
    is_ignored = treatment_of(function) is Treatment.IGNORED and not draws_noise(function)
    if is_ignored or is_in_backward():
        return None
    return isolated(_begin, tape, frame, function, args, kwargs)


def _begin(tape: Tape, frame: FrameType, function: Function, args: Any, kwargs: dict[str, Any]) -> Begun | None:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or _is_capturing():
        return None
    if name_of(function) == "pad_sequence":
        fill = args[2] if len(args) > 2 else kwargs.get("padding_value", 0.0)
        session.schedule.has_evaluated_batch = False
        session.schedule.fills.update([fill] if type(fill) in (int, float) else [])
    try:
        begun = tape.begin(function, args, kwargs, partial(_place, frame))
        if begun and begun.call and begun.call.action is Action.LOOKUP and begun.call.site.node is None:
            begun.call.lacks_mask = _mask_lacked(frame)
        return begun
    except Exception as error:
        if not (reason := reason_for(error)):
            raise
        session.give_up_tape(reason)
    return None


def finish(tape: Tape, begun: Begun, result: Any) -> None:
    isolated(tape.finish, begun, result)


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _place(frame: FrameType) -> tuple[Site, nn.Module | None, Site | None]:
    site, above = session.sites.user_site(frame), frame
    for _ in range(_FRAMES_TO_MODULE):
        if is_module_call(above):
            return site, module_call(above)[0], _in_method(frame, above)
        above = above.f_back or above
    return site, None, None


def _in_method(frame: FrameType, module_frame: FrameType) -> Site | None:
    above = frame
    while above.f_back and above.f_back is not module_frame and above.f_code.co_varnames[:1] != ("self",):
        above = above.f_back
    return None if above is frame else session.sites.user_site(above)


def _mask_lacked(frame: FrameType | None) -> MaskLacked | None:
    """In the user's own call of a library's model."""
    outermost = None
    while frame and not session.sites.is_users(frame):
        outermost = frame if is_module_call(frame) else outermost
        frame = frame.f_back
    if outermost is None:
        return None
    module, args, kwargs = module_call(outermost)
    names = _parameters_of(type(module).forward)
    if (
        "attention_mask" not in names
        or (dict(zip(names, args, strict=False)) | kwargs).get("attention_mask") is not None
    ):
        return None
    padding_id = getattr(vars(module).get("config"), "__dict__", {}).get("pad_token_id")
    return MaskLacked(type(module).__name__, padding_id if type(padding_id) is int else None)


@lru_cache(maxsize=256)
def _parameters_of(forward: Function) -> tuple[str, ...]:
    try:
        return tuple(inspect.signature(forward).parameters)[1:]
    except (TypeError, ValueError):
        return ()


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
