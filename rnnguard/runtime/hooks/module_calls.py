"""What is noticed with the mode off the stack too: calls of modules, `eval()` and `no_grad()`."""

from sys import _getframe
from types import FrameType
from typing import Any

from torch import Tensor, is_grad_enabled, nn
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function_unary

from rnnguard.runtime.faults import isolated
from rnnguard.runtime.hooks import mode_stack
from rnnguard.runtime.session import session
from rnnguard.runtime.state.layer_records import RECURRENT, Passed
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import is_inside_a_module, own_parameters
from rnnguard.runtime.tracebacks import hide_our_frames


def before_call(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Every call of every module pays for this, so where nothing is new it calls no Python."""
    policy = session.policy
    try:
        kind = session.module_kinds.get(id(module)) or type(module)
        shapes, steps = policy.usual_calls[kind, module.training, is_grad_enabled(), _getframe(2).f_lasti]
        if shapes is None:
            return
        first = args[0]
        if type(first) is Tensor and not has_torch_function_unary(first) and first.shape in shapes:
            policy.missed_start = True
            if policy.calls.to_skip > steps:
                policy.calls.to_skip -= steps
                policy.counts.total += steps
                return
    except (LookupError, RuntimeError):  # the second for a nested tensor, which has no shape
        pass
    except (AttributeError, ValueError):  # the module's `__init__` has not run, or no Python is above the call
        return
    _examine_call(module, (*args, *kwargs.values()), _getframe(2))


def _examine_call(module: nn.Module, given: tuple[Any, ...], frame: FrameType) -> None:
    try:
        if not session.is_active:
            session.on_unused()
        elif not session.thread.is_untraced:
            isolated(_note_call, module, given, frame, is_grad_enabled())
            mode_stack.update(frame)
    except BaseException as error:
        hide_our_frames(error)
        raise


def _note_call(module: nn.Module, given: tuple[Any, ...], frame: FrameType, has_gradients: bool) -> None:
    policy, kinds, caller = session.policy, session.module_kinds, session.callers.at(frame, has_gradients)
    if caller.calls_a_model is None:
        caller.calls_a_model = not is_inside_a_module(frame)
    tape = session.schedule.tape
    holds_generation = tape and tape.is_for_generation and tape.calls and not tape.has_gradients
    if has_gradients and holds_generation and any(each.requires_grad for each in own_parameters(module).values()):
        session.on_tape_end()  # training goes on
    if id(module) not in kinds:
        session.schedule.has_new_weights = True
        if kinds.add(module, policy.counts.total):
            policy.start()
    kind = kinds.get(id(module)) or type(module)
    call = caller, kind, module.training, *map(_kind_of, given if caller.calls_a_model else ())
    if call not in policy.met:
        session.meet(call, has_gradients)
    is_layer, place = issubclass(type(module), RECURRENT), (kind, module.training, has_gradients, frame.f_lasti)
    shapes, steps = policy.usual_calls.get(place) or (Passed() if caller.calls_a_model or is_layer else None, None)
    steps = policy.note_model_call(caller, has_gradients, steps) if caller.calls_a_model else 0
    policy.has_new_sizes |= is_layer
    session.updates.note_module_call()
    if call in policy.met and steps is not None and not policy.is_tracing:
        policy.usual_calls[place] = shapes, steps
        if shapes is not None and given and is_ordinary(given[0]):
            shapes.add(given[0].shape)


def _kind_of(argument: Any) -> Any:
    """Sizes change all the time. A transposed batch is told by not being contiguous."""
    return (argument.ndim, argument.dtype, argument.is_contiguous()) if is_ordinary(argument) else type(argument)


def before_train(module: nn.Module, mode: Any) -> None:
    """Like the next hook, this lets the making of the first input in another mode be traced too."""
    call = _getframe(1)  # it calls itself for each part of the model
    if session.is_checking() and call.f_back and call.f_back.f_code is not call.f_code:
        session.policy.meet((session.sites.user_site(call.f_back), "train", mode is True))
        mode_stack.update(call.f_back)


def before_no_grad(context: object) -> None:
    frame = _getframe(1).f_back
    if session.is_checking() and frame and (caller := session.callers.at(frame, False)) not in session.policy.met:
        if session.sites.is_users(frame):
            session.policy.meet(caller)
            mode_stack.update(frame)
        session.policy.met.add(caller)


def note_construction(*_: object) -> None:
    """What comes between the building of a model and its first call is likely to make its input."""
    if not is_dynamo_compiling() and session.is_checking():
        session.policy.meet((session.sites.user_site(), "built"))
        mode_stack.update(_getframe(1))
