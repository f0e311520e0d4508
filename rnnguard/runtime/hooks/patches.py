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
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from rnnguard.experiments import watching
from rnnguard.experiments.recording.tape import Tape
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.hooks import layer_calls, mode_stack, module_calls, step_calls
from rnnguard.runtime.hooks.intercepting import Handler, call_first, intercept, undo_interceptions
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.hooks.optimizer_steps import after_step, before_record_ends, before_step
from rnnguard.runtime.session import Session, session
from rnnguard.runtime.torch_private import (
    hide_from_compiler,
    is_in_backward,
    remove_global_hooks,
    take_out,
)
from rnnguard.runtime.tracebacks import hide_our_frames
from rnnguard.runtime.tracing import attention, data_parallel, layers

Original = Callable[..., Any]


def start_checking() -> None:
    """Call after adding a guard or a watch."""
    with session.lock:
        if not session.is_patched:
            install()
        session.start_afresh(is_active=True)
        mode_stack.update(sys._getframe(1))


def stop_if_unused() -> None:
    """Call after removing a guard or a watch."""
    with session.lock:
        if session.guards or session.watches:
            return
        session.start_afresh(is_active=False)
        session.forget_tensors()
        take_out(MODE)  # while it handles a call it is off the stack, and leaves after the next
        uninstall()


atexit.register(take_out, MODE)


def install() -> None:
    uninstall()  # what an interrupt has left half done
    for function, handler in HANDLERS.items():
        intercept(function, handler)
    for function, hook in HOOKS.items():
        call_first(function, hook)
    for hook in _ON_CONSTRUCTION:
        register_module_parameter_registration_hook(hook)
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
    torch.jit.ScriptModule.__call__ = _script_call  # type: ignore[method-assign]
    session.on_unused, session.on_tape_end = _restore_if_unused, partial(isolated, watching.end_tape)
    threading.setprofile(partial(_join_new_thread, threading.getprofile()))
    session.is_patched = True


def uninstall() -> None:
    """Undo as much of `install` as is in place."""
    session.is_patched = False
    if isinstance(profile := threading.getprofile(), partial) and profile.func is _join_new_thread:
        threading.setprofile(*profile.args)
    if vars(torch.jit.ScriptModule).get("__call__") is _script_call:
        del torch.jit.ScriptModule.__call__
    remove_global_hooks(*_ON_CONSTRUCTION, before_step, after_step)
    undo_interceptions()


def _restore_if_unused() -> None:
    """A guarded model may have been collected at a moment when nothing could be undone."""
    if not is_in_backward():
        stop_if_unused()


def _swap_tensors(original: Original, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    session.table.forget(*args, *kwargs.values())  # it refuses a tensor that has a weak reference
    session.schedule.forget_weights()
    session.schedule.start(Tape(session.table) if session.schedule.is_busy else None)  # and a tape has them too
    return mode_stack.without_mode(sys._getframe(1).f_back, original, *args, **kwargs)


HANDLERS: dict[Any, Handler] = {
    **layer_calls.HANDLERS,
    **step_calls.HANDLERS,
    nn.DataParallel.forward: data_parallel.forward,
    torch.utils.swap_tensors: _swap_tensors,
}
HOOKS: dict[Any, Callable[..., None]] = {
    nn.Module.__call__: module_calls.before_call,
    nn.Module.train: module_calls.before_train,
    torch.no_grad.__enter__: module_calls.before_no_grad,
    torch.inference_mode.__enter__: module_calls.before_no_grad,
    record_function.__exit__: before_record_ends,
}
_ON_CONSTRUCTION = layers.note_construction, attention.note_construction, module_calls.note_construction


def _script_call(self: torch.jit.ScriptModule, *args: Any, **kwargs: Any) -> Any:
    """No mode sees TorchScript, and the class has no `__call__` of its own that could be intercepted."""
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
    if not threading.current_thread().daemon:  # those get it when they call a module
        mode_stack.update(frame)
    if previous:
        previous(frame, event, argument)


for _function in (*step_calls.HANDLERS.values(), *_ON_CONSTRUCTION, _swap_tensors):
    hide_from_compiler(_function.__code__)
# These run beside the user's code, which may be compiled.
for _function in (mode_stack.update, mode_stack.come_back, take_out, Session.is_checking):
    hide_from_compiler(_function.__code__)
for _function in (data_parallel.forward, _script_call):
    hide_from_compiler(_function.__code__, callees_too=False)
