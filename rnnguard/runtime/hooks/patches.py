"""What rnnguard changes in torch while a guard or a watch exists, and how it is all undone."""

import atexit
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.autograd.profiler import record_function
from torch.compiler import is_dynamo_compiling
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.nn.utils.rnn import pack_padded_sequence
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.experiments import watching
from rnnguard.experiments.recording.recorder import recorded
from rnnguard.experiments.recording.tape import Tape
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.hooks import presence, step_calls
from rnnguard.runtime.hooks.diversions import Handler, divert, undo_diversions
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.hooks.optimizer_steps import after_step, before_step
from rnnguard.runtime.interrupts import is_interrupt
from rnnguard.runtime.session import session
from rnnguard.runtime.state.layer_records import RECURRENT
from rnnguard.runtime.torch_private import (
    ARGUMENT_CHECKS,
    LoaderIterator,
    batches_yielded,
    hide_from_compiler,
    is_in_backward,
    put_back,
    remove_global_hooks,
    take_out,
)
from rnnguard.runtime.tracebacks import hide_our_frames
from rnnguard.runtime.tracing import attention, data_parallel, layers, loaders, packing

Original = Callable[..., Any]


def start_listening() -> None:
    """Call after adding a guard or a watch."""
    with session.lock:
        if not session.is_patched:
            install()
        session.start_afresh(is_active=True)
        if session.lookout:
            session.lookout.disarm()  # all code is new again
        presence.join(sys._getframe(1))


def stop_if_unheard() -> None:
    """Call after removing a guard or a watch."""
    with session.lock:
        if session.guards or session.watches:
            return
        session.start_afresh(is_active=False)
        session.forget_tensors()
        presence.leave()
        uninstall()


atexit.register(presence.leave)
atexit.register(presence.dismiss_lookout)


def install() -> None:
    uninstall()  # what an interrupt has left half done
    for function, handler in DIVERSIONS.items():
        divert(function, handler)
    register_module_parameter_registration_hook(layers.note_construction)
    register_module_parameter_registration_hook(attention.note_construction)
    register_module_parameter_registration_hook(_note_new_weight)
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
    torch.jit.ScriptModule.__call__ = _script_call  # type: ignore[method-assign]
    threading.setprofile(partial(_join_new_thread, threading.getprofile()))
    presence.post_lookout()
    session.is_patched = True


def uninstall() -> None:
    """Undo as much of `install` as is in place."""
    session.is_patched = False
    presence.dismiss_lookout()
    if isinstance(profile := threading.getprofile(), partial) and profile.func is _join_new_thread:
        threading.setprofile(*profile.args)
    if vars(torch.jit.ScriptModule).get("__call__") is _script_call:
        del torch.jit.ScriptModule.__call__
    remove_global_hooks(
        layers.note_construction, attention.note_construction, _note_new_weight, before_step, after_step
    )
    undo_diversions()


def _note_new_weight(*_: object) -> None:
    """A second model may run lines that are no longer new."""
    if is_dynamo_compiling() or not session.is_active:
        return
    if session.schedule.has_trained and not session.schedule.is_due and session.schedule.note_new_model():
        session.vigil.wake()


def _step_aside() -> int:
    """For a handler: take the mode off the stack if this thread is being traced. Returns its place there, or 0."""
    if session.is_active:
        return presence.step_aside() or presence.join_and_step_aside(sys._getframe(2))
    if not is_in_backward():
        stop_if_unheard()  # a guarded model may have been collected, at a moment when nothing could be undone
    return 0


def _whole(follow: Handler) -> Handler:
    """For a call that is one event: the mode need not see the operations inside it."""

    def handler(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not (place := _step_aside()):
            return original(*args, **kwargs)
        try:
            if session.vigil.listening > 0:
                original = _recorded_if_due(original)
            return follow(original, args, kwargs)
        finally:
            presence.come_back(place)

    return handler


def _recorded_if_due(original: Original) -> Original:
    if session.vigil.patience <= 0:
        session.note_untraced_call()
    elif tape := session.schedule.tape:
        return recorded(tape, original)
    return original


def _next_batch(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    frame = sys._getframe(1).f_back or sys._getframe(1)
    if not (place := _step_aside()):
        return original(*args)
    caller, is_traced = session.callers.at(frame, False), False
    try:
        if session.vigil.patience > 0 or not batches_yielded(args[0]):
            is_traced = bool(isolated(loaders.is_worth_tracing, args[0], frame))
        batch = None if is_traced else caller.call(original, args, kwargs)
    finally:
        presence.come_back(place)
    batch = caller.call(original, args, kwargs) if is_traced else batch
    if session.vigil.patience > 0:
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
        isolated(attention.examine, original, args, kwargs, error)
        raise
    finally:
        thread.is_attending = False
    isolated(attention.examine, original, args, kwargs, result)
    presence.settle()
    return result


def _keeping_the_kernel(original: Original, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Any mode turns off the fused inference path of attention, which rounds differently and zeroes the padding."""
    if args[0].training or session.thread.suspended_at or not ATTENTION[kind].has_fast_path:
        return original(*args, **kwargs)
    if isolated(attention.needs_gradients, args[0]):  # then torch does not take that path either
        return original(*args, **kwargs)
    if (tape := session.schedule.tape) and tape.is_open:
        tape.gap = "in `eval()` without gradients, torch's attention layers run a kernel that cannot be replayed"
    presence.suspend()
    try:
        return original(*args, **kwargs)
    finally:
        presence.resume()


def _train(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    module = original(*args, **kwargs)
    if issubclass(type(module), RECURRENT):
        isolated(layers.note_mode, module)
        presence.settle()
    return module


def _unseen(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For bookkeeping, whose many small calls would each pay for the mode."""
    if not (place := take_out(MODE)):
        return original(*args, **kwargs)
    try:
        return original(*args, **kwargs)
    finally:
        put_back(MODE, place)


def _unseen_but_heard(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For bookkeeping whose warnings name the line that called it."""
    caller = session.callers.at(sys._getframe(1).f_back or sys._getframe(1), False)
    return _unseen(caller.call, (original, args, kwargs), {})


def _end_record(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An optimizer's step that is interrupted never reaches the hook that puts the mode back."""
    if len(args) > 2 and args[2] is not None and is_interrupt(args[2]):
        presence.recover(sys._getframe(1))
    return _unseen(original, args, kwargs)


def _swap_tensors(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    session.table.forget(*args, *kwargs.values())  # it refuses a tensor that has a weak reference
    session.schedule.forget_weights()
    session.schedule.start(Tape(session.table) if session.schedule.is_busy else None)  # and a tape has them too
    return _unseen(original, args, kwargs)


DIVERSIONS: dict[Any, Handler] = {
    **dict.fromkeys(layers.FORWARDS, _whole(layers.forward)),
    **dict.fromkeys(attention.FORWARDS, _attend),
    **step_calls.HANDLERS,
    pack_padded_sequence: _whole(packing.pack_padded_sequence),
    LoaderIterator.__next__: _next_batch,
    nn.Module.train: _train,
    nn.DataParallel.forward: data_parallel.forward,
    torch.utils.swap_tensors: _swap_tensors,
    nn.Module.zero_grad: _unseen_but_heard,
    torch.optim.Optimizer.zero_grad: _unseen,
    nn.utils.clip_grad_norm_: _unseen,
    **dict.fromkeys(ARGUMENT_CHECKS, _unseen_but_heard),
    record_function.__enter__: _unseen,  # around every optimizer step
    record_function.__exit__: _end_record,
}


def _script_call(self: torch.jit.ScriptModule, *args: Any, **kwargs: Any) -> Any:
    """No mode sees TorchScript, and the class has no `__call__` of its own that could be diverted."""
    if is_dynamo_compiling():
        return super(torch.jit.ScriptModule, self).__call__(*args, **kwargs)
    session.note_blind_spot(f"the inside of the TorchScript module `{getattr(self, 'original_name', '')}`")
    try:
        return super(torch.jit.ScriptModule, self).__call__(*args, **kwargs)
    except BaseException as error:
        hide_our_frames(error)
        raise


_script_call.__module__, _script_call.__qualname__ = "torch.jit", "ScriptModule.__call__"  # pickles without us
_script_call.__name__ = "__call__"


def _join_new_thread(previous: Any, frame: FrameType, event: str, argument: Any) -> None:
    """Modes are per thread, and a profile function is the one thing that Python runs at the start of each."""
    sys.setprofile(previous)
    if session.is_active and not threading.current_thread().daemon:  # those join when they call a layer or a loss
        presence.join(frame)
    if previous:
        previous(frame, event, argument)


_MOVING_THE_MODE = presence.suspend, presence.resume, presence.settle
_AROUND_THE_USERS = _attend, _keeping_the_kernel, data_parallel.forward, _script_call
for _handler in (*DIVERSIONS.values(), _keeping_the_kernel, attention.kind_of, _script_call, *_MOVING_THE_MODE):
    # What runs inside these is the user's, and may be compiled.
    hide_from_compiler(_handler.__code__, callees_too=_handler not in _AROUND_THE_USERS)
