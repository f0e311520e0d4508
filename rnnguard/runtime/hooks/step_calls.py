"""Losses and `backward()`. They are intercepted, so that they are checked whether or not the mode is on the stack."""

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
from rnnguard.runtime.hooks import mode_stack
from rnnguard.runtime.hooks.intercepting import Handler
from rnnguard.runtime.hooks.mode import Follow, record
from rnnguard.runtime.session import session
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.tracing import losses


def _followed_by(follow: Follow) -> Handler:
    def handler(original: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame, has_gradients = _getframe(1).f_back or _getframe(1), is_grad_enabled()
        caller = session.callers.at(frame, has_gradients)
        if not session.is_checking():
            return caller.call(original, args, kwargs)
        if caller not in session.policy.met:
            session.meet(caller, has_gradients)
        return mode_stack.without_mode(frame, follow, caller, frame, original, args, kwargs)

    return handler


def _loss(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if session.policy.is_tracing:
        return record(losses.loss, caller, frame, func, args, kwargs)
    return losses.loss(caller, frame, func, args, kwargs)


def _backward(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = losses.backward_pass(caller, frame, func, args, kwargs)
    _end_step(frame, args, kwargs)
    return result


def _gradients(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = caller.call(func, args, kwargs)
    _end_step(frame, args, kwargs, goes_on=kwargs.get("create_graph") is True)  # as for a penalty on the gradient
    return result


def _end_step(frame: FrameType, args: tuple[Any, ...], kwargs: dict[str, Any], goes_on: bool = False) -> None:
    policy, schedule = session.policy, session.schedule
    was_tracing = policy.is_tracing
    session.updates.note_gradients()
    if not goes_on:
        policy.end_training_step(had_loop=session.loops.has_repeated)
        if was_tracing:
            session.forget_loops()
    if policy.is_tracing and not was_tracing:
        schedule.is_due |= schedule.has_more_to_try
    if policy.has_news or schedule.is_busy:
        isolated(watching.end_step, frame, losses.differentiated(args, kwargs))
    if not policy.is_tracing and not policy.has_paused:
        policy.has_paused = True
        for guard in session.active_guards:
            isolated(guard.admit_gaps)
    if session.updates.was_in_backward and session.updates.note_optimizer_step():
        session.count_step()


_PRESENT = LOSSES.keys() & vars(functional)  # the fused loss is newer than the oldest torch that we support
HANDLERS: dict[Any, Handler] = {
    **dict.fromkeys((getattr(functional, name) for name in sorted(_PRESENT)), _followed_by(_loss)),
    **dict.fromkeys((Tensor.backward, torch.autograd.backward), _followed_by(_backward)),
    torch.autograd.grad: _followed_by(_gradients),
}
