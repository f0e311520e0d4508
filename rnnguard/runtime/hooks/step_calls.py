"""Losses and `backward()`. They are diverted, so that they are checked whether or not the mode is on the stack."""

from collections.abc import Callable
from sys import _getframe
from types import FrameType
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.nn import functional

from rnnguard.algebra.specs.losses import LOSSES
from rnnguard.experiments import watching
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.hooks import presence
from rnnguard.runtime.hooks.diversions import Handler
from rnnguard.runtime.hooks.mode import Follow, record
from rnnguard.runtime.session import session
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.tracing import losses

_TENSOR = Tensor.backward.__module__


def _followed_by(follow: Follow) -> Handler:
    def handler(original: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame = _getframe(1).f_back or _getframe(1)
        caller = session.callers.at(frame, is_grad_enabled())
        is_inner = caller.module == _TENSOR  # it calls `autograd.backward`
        if is_inner or not (place := presence.step_aside() or presence.join_and_step_aside(frame)):
            return caller.call(original, args, kwargs)
        try:
            if not session.is_active:
                return caller.call(original, args, kwargs)
            if caller.is_new:
                session.vigil.wake()
            result = follow(caller, frame, original, args, kwargs)
            caller.is_new = False
            return result
        finally:
            presence.come_back(place)

    return handler


def _loss(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if session.vigil.patience > 0:
        return record(losses.loss, caller, frame, func, args, kwargs)
    if session.vigil.listening > 0:
        session.note_untraced_call()
    return losses.loss(caller, frame, func, args, kwargs)


def _ending_a_step(follow: Follow) -> Handler:
    def end(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        was_asleep = session.vigil.patience <= 0
        result = follow(caller, frame, func, args, kwargs)
        session.schedule.is_due |= was_asleep and session.vigil.patience > 0  # for one step, now and then
        if session.vigil.is_stirred or session.schedule.is_busy:
            isolated(watching.end_step, frame, losses.differentiated(args, kwargs))
        if session.updates.was_in_backward and session.updates.note_optimizer_step():
            session.count_step()
        return result

    return _followed_by(end)


_PRESENT = LOSSES.keys() & vars(functional)  # the fused loss is newer than the oldest torch that we support
HANDLERS: dict[Any, Handler] = {
    **dict.fromkeys((getattr(functional, name) for name in sorted(_PRESENT)), _followed_by(_loss)),
    **dict.fromkeys((Tensor.backward, torch.autograd.backward), _ending_a_step(losses.backward_pass)),
    torch.autograd.grad: _ending_a_step(losses.gradients),
}
