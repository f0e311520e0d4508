"""The instructions from which torch is called, each with a way to make the call as if from there."""

import builtins
from collections.abc import Callable
from sys import _getframe, gettrace
from types import FrameType, FunctionType
from typing import Any

from rnnguard.runtime.state.owners import TRAMPOLINE
from rnnguard.runtime.state.sites import MAX_REMEMBERED, Span, span_at

Invoke = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any] | None], Any]


def _call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
    if gettrace():  # a debugger would stop at the caller's line once more
        _getframe().f_trace_lines = False
    return function(*args, **kwargs) if kwargs else function(*args)


_CALL = _call.__code__
_LINES = [line for line, *_ in _CALL.co_positions()]
# A location table that gives the `if` no line, and the rest the first one with no columns: see CPython's InternalDocs.
_NO_LINE, _FIRST_LINE = bytes([0x80 | 15 << 3]), bytes([0x80 | 13 << 3, 0])
_LOCATIONS = b"".join(_FIRST_LINE if line in (_LINES[0], _LINES[-1]) else _NO_LINE for line in _LINES)
# C code that imports a module looks for `__builtins__`.
_GLOBALS = {"__builtins__": builtins, "gettrace": gettrace, "_getframe": _getframe}

# Bookkeeping on parameters, and checks of arguments, which have no axes to follow.
_HOUSEKEEPING: tuple[str, ...] = ("torch.optim.", "torch.nn.utils.clip_grad", "torch.utils._foreach_utils")
_HOUSEKEEPING += ("torch.nn.init", "torch.amp", "torch.distributions.constraints", "torch.distributions.distribution")
_SCALING = ("GradScaler.scale",)  # but this is on the way from the loss to `backward()`


class Caller:
    __slots__ = ("call", "calls_a_model", "code", "is_traced", "last_step", "loops", "module", "stretch", "turns")

    def __init__(self, frame: FrameType) -> None:
        self.code = frame.f_code  # kept alive, so that its id stays its own
        self.module = str(frame.f_globals.get("__name__"))
        self.is_traced = not self.module.startswith(_HOUSEKEEPING) or self.code.co_qualname in _SCALING
        self.calls_a_model: bool | None = None  # a module, from outside any other; None until it has called one
        self.last_step = -1  # in which it did so
        self.loops: object = None  # those of the step in which it last ran in a loop of a model
        self.turns, self.stretch = 0, object()  # how often it has run on plain data, in which run of such operations
        # torch's warnings name the calling frame, and filters match on it: that must not become ours.
        code = _CALL.replace(
            co_filename=self.code.co_filename,
            co_firstlineno=frame.f_lineno or 1,
            co_name=TRAMPOLINE,
            co_qualname=TRAMPOLINE,
            co_linetable=_LOCATIONS,
        )
        self.call: Invoke = FunctionType(code, _GLOBALS | {"__name__": self.module})


class Callers(dict[tuple[int, int, bool], Caller]):
    """By code, instruction, and whether gradients are on."""

    def __init__(self) -> None:
        # As Python speeds a warm function up, the instruction that a frame names for one call can change.
        self._by_span: dict[tuple[int, Span, bool], Caller] = {}

    def at(self, frame: FrameType, has_gradients: bool) -> Caller:
        key = id(frame.f_code), frame.f_lasti, has_gradients
        if (caller := self.get(key)) is None:
            if len(self) > MAX_REMEMBERED:
                self.clear()
                self._by_span.clear()
            place = id(frame.f_code), span_at(frame.f_code, frame.f_lasti), has_gradients
            caller = self[key] = self._by_span[place] = self._by_span.get(place) or Caller(frame)
        return caller
