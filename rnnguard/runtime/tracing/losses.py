"""Calls of losses and of `backward()`, as events. Each is run first, so that the rules know PyTorch's own verdict."""

from collections.abc import Hashable
from types import FrameType
from typing import Any

from torch import Tensor

from rnnguard.algebra.events import Backward, LossCall
from rnnguard.algebra.ops.losses import backward, score
from rnnguard.algebra.specs.losses import LOSSES, Loss, call_of, input_of
from rnnguard.algebra.values import derive
from rnnguard.runtime import judging
from rnnguard.runtime.contracts.forwards import declare_running_forwards
from rnnguard.runtime.contracts.torch_calls import loss_accepts
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.nested import items_of
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import UnseenByModes
from rnnguard.runtime.tracing import samples

_FREED_GRAPH = ("backward through the graph a second time", "modified by an inplace operation")


def loss(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        result = caller.call(func, args, kwargs)
    except Exception as error:
        isolated(_examine_loss, frame, LOSSES[func.__name__], args, kwargs, error)
        raise
    if session.policy.is_tracing or _signature(caller, args) not in session.passed:
        isolated(_follow_loss, caller, frame, LOSSES[func.__name__], args, kwargs, result)
    return result


def _follow_loss(
    caller: Caller, frame: FrameType, loss: Loss, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor
) -> None:
    key = None
    if session.policy.is_tracing and not is_recording_a_graph():
        site = session.sites.user_site(frame)
        key = session.loops.key_of_call(site, loss.name, args, kwargs) if session.loops.count_model_turn(site) else None
    if not session.loops.repeat(key, [result]) and _examine_loss(frame, loss, args, kwargs, result):
        session.loops.remember(key, [result])
        if signature := _signature(caller, args):
            session.passed.add(signature)


def _signature(caller: Caller, args: tuple[Any, ...]) -> Hashable:
    """Where the prediction and the target are given by position, and nothing else is."""
    if len(args) != 2:
        return None
    input, target = args
    with UnseenByModes():
        if type(input) is type(target) is Tensor and not input.is_nested and not target.is_nested:
            return caller, input.shape, target.shape
    return None


def _examine_loss(
    frame: FrameType, loss: Loss, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor | Exception
) -> bool:
    """True if the call keeps its contract."""
    given = dict(zip(loss.parameters, args, strict=False)) | kwargs
    input, target = (given.get(name) for name in loss.sides)
    if not is_ordinary(input) or not is_ordinary(target) or is_recording_a_graph():
        return False
    site = session.sites.user_site(frame)
    rejection = result if isinstance(result, Exception) else None
    signature = site, input.shape, target.shape, target.dtype
    fits = not rejection and (signature in session.passed or loss_accepts(loss, input, target))
    if not fits or session.policy.is_tracing:
        declare_running_forwards(frame)
        values = {name: session.table.abstract(each) for name, each in given.items()}
        if call := call_of(loss, values, site, _count(given.get("input_lengths"))):
            call.rejected = bool(rejection)
            _read_values(call, target if call.target is values[loss.sides[1]] else input)
            value = score(judging.context(loss.name, site, rejection), call)
            if not isinstance(result, Exception):
                session.table.label(result, value)
        if operand := input_of(loss, values, site, input.requires_grad):
            judging.judge(operand)
    if fits:
        session.passed.add(signature)
    return fits


def _count(lengths: Any) -> int | None:
    return lengths.numel() if is_ordinary(lengths) else len(items_of(lengths) or ()) or None


def _read_values(call: LossCall, target: Tensor) -> None:
    if call.kind == "ctc":
        return
    if call.has_soft_targets and call.input.rank > 2:
        call.sums_to_one = samples.may_be_distributions_along_axis_1(target, call.site)
    else:
        samples.read_target(call, target)


def differentiated(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What a call of `backward` or `autograd.grad` starts from."""
    return args[:1] or (kwargs.get("tensors"), kwargs.get("outputs"))


def backward_pass(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        result = caller.call(func, args, kwargs)
    except RuntimeError as error:
        if any(phrase in str(error) for phrase in _FREED_GRAPH):
            isolated(_examine_backward, frame, differentiated(args, kwargs), error)
        raise
    if session.policy.is_tracing:
        isolated(_examine_backward, frame, differentiated(args, kwargs), None)
    return result


def _examine_backward(frame: FrameType, losses: Any, freed_graph: RuntimeError | None) -> None:
    if is_recording_a_graph():
        return
    site, loss = session.sites.user_site(frame), derive((), session.table.abstract(losses))
    backward(judging.context("backward", site, freed_graph), Backward(site, loss, bool(freed_graph)))
