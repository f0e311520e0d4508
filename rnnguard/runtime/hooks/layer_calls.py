"""Calls of recurrent and attention layers, of packing and of loaders. Each is checked with or without the mode."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.utils.rnn import pack_padded_sequence

from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.experiments import watching
from rnnguard.experiments.recording import fused
from rnnguard.experiments.recording.recorder import recorded
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.hooks import mode_stack
from rnnguard.runtime.hooks.intercepting import Handler
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import (
    LoaderIterator,
    batches_yielded,
    hide_from_compiler,
    is_inside_a_module,
    mode_count,
    take_out,
)
from rnnguard.runtime.tracing import attention, layers, loaders, packing

Original = Callable[..., Any]
Examine = Callable[[tuple[Any, ...], dict[str, Any], Any], None]  # the arguments, and the result or the exception


def _as_one_event(examine: Examine, always: bool) -> Handler:
    """Between traced steps, a call is examined only if it fails or has new sizes, unless `always`."""

    def handler(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        policy = session.policy
        try:
            is_traced = policy.is_tracing and session.is_checking()
            result = _call_in_traced_step(original, args, kwargs) if is_traced else original(*args, **kwargs)
        except Exception as error:
            if session.is_checking():
                isolated(examine, args, kwargs, error)
            raise
        if is_traced or ((always or policy.has_new_sizes) and session.is_checking()):
            isolated(examine, args, kwargs, result)
            mode_stack.update(sys._getframe(1).f_back)
        return result

    return handler


def _call_in_traced_step(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    frame, has_gradients = sys._getframe(2).f_back, torch.is_grad_enabled()
    if frame and not is_inside_a_module(frame):  # as by `lstm.forward(x)`
        session.policy.note_model_call(session.callers.at(frame, has_gradients), has_gradients)
    session.policy.note_traced_call()
    if session.policy.is_tracing and (tape := session.schedule.tape):
        original = recorded(tape, original)
    return mode_stack.without_mode(frame, original, *args, **kwargs)


def _next_batch(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    frame = sys._getframe(1).f_back or sys._getframe(1)
    if not session.is_checking():
        return original(*args)
    caller, may_show_more = session.callers.at(frame, False), session.policy.is_tracing or not batches_yielded(args[0])
    if may_show_more and isolated(loaders.is_worth_tracing, args[0], frame):
        mode_stack.update(frame)
        batch = caller.call(original, args, kwargs)
    elif may_show_more or mode_count():
        batch = mode_stack.without_mode(frame, caller.call, original, args, kwargs)
    else:
        batch = caller.call(original, args, kwargs)
    if session.policy.is_tracing:
        session.forget_loops()
        if session.schedule.note_batch():
            isolated(watching.end_evaluation)
            session.schedule.note_batch()
        isolated(loaders.label_batch, args[0], batch, frame)
    return batch


def _attend(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    thread, kind = session.thread, attention.kind_of(original)
    if thread.is_attending or not attention.is_whole(args[0], kind):
        return _keeping_the_kernel(original, kind, args, kwargs)
    try:
        thread.is_attending = True
        result = _keeping_the_kernel(original, kind, args, kwargs)
    except Exception as error:
        if session.is_checking():
            isolated(attention.examine, original, args, kwargs, error)
        raise
    finally:
        thread.is_attending = False
    if session.policy.is_tracing and session.is_checking():
        isolated(attention.examine, original, args, kwargs, result)
        mode_stack.update(sys._getframe(1).f_back)
    return result


def _keeping_the_kernel(original: Original, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Any mode turns off the fused inference path of attention, which rounds differently and zeroes the padding."""
    if args[0].training or not mode_count() or not ATTENTION[kind].has_fast_path:
        return original(*args, **kwargs)
    if isolated(attention.needs_gradients, args[0]) or isolated(fused.may_run, original, args, kwargs) is False:
        return original(*args, **kwargs)  # then torch does not take that path either
    place = take_out(MODE)
    try:
        result = original(*args, **kwargs)
        if (tape := session.schedule.tape) and tape.is_open and session.policy.is_tracing and session.is_checking():
            isolated(fused.record, tape, original, args, kwargs, result)
        return result
    finally:
        mode_stack.come_back(place, sys._getframe())


HANDLERS: dict[Any, Handler] = {
    **dict.fromkeys(layers.FORWARDS, _as_one_event(layers.examine, always=False)),
    pack_padded_sequence: _as_one_event(packing.examine, always=True),  # PyTorch does not check the lengths
    **dict.fromkeys(attention.FORWARDS, _attend),
    LoaderIterator.__next__: _next_batch,
}

# What runs inside an attention layer may be the user's, and may be compiled.
for _function in (*HANDLERS.values(), _keeping_the_kernel, attention.kind_of):
    hide_from_compiler(_function.__code__, callees_too=_function not in (_attend, _keeping_the_kernel))
