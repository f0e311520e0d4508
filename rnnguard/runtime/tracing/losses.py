"""Calls of losses and of `backward()`, as events. Each is run first, so that the rules know PyTorch's own verdict."""

from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rnnguard.algebra.events import Backward, LossCall
from rnnguard.algebra.marks import Pass, Sampled
from rnnguard.algebra.ops.losses import LOSSES, backward, score
from rnnguard.algebra.values import derive
from rnnguard.runtime import judging
from rnnguard.runtime.contracts.forwards import declare_running_forwards
from rnnguard.runtime.contracts.torch_calls import loss_accepts
from rnnguard.runtime.faults import Barrier
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.table import is_ordinary, items_of
from rnnguard.runtime.state.vigil import SEQUENCE_CALL, STEP_CALL, Glimpsed
from rnnguard.runtime.torch_private import UnseenByModes
from rnnguard.runtime.tracing import samples
from rnnguard.runtime.tracing.operations import note_if_glimpsed

_FREED_GRAPH = ("backward through the graph a second time", "modified by an inplace operation")


def _loss(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        result = caller.call(func, args, kwargs)
    except Exception as error:
        with Barrier():
            _examine_loss(frame, func.__name__, args, error)
        raise
    if session.vigil.patience > 0 or _signature(caller, args) not in session.passed:
        with Barrier():
            if _examine_loss(frame, func.__name__, args, result) and (signature := _signature(caller, args)):
                session.passed.add(signature)
            note_if_glimpsed(caller, frame, result)
    return result


def _signature(caller: Caller, args: tuple[Any, ...]) -> Hashable:
    input, target = args[:2]
    with UnseenByModes():
        if type(input) is type(target) is Tensor and not input.is_nested and not target.is_nested:
            return caller, input.shape, target.shape
    return None


def _examine_loss(frame: FrameType, name: str, args: tuple[Any, ...], result: Tensor | Exception) -> bool:
    """True if the call keeps its contract."""
    input, target = args[:2]
    if not is_ordinary(input) or not is_ordinary(target) or is_recording_a_graph():
        return False
    site, kind = session.sites.user_site(frame), LOSSES[name]
    rejection = result if isinstance(result, Exception) else None
    session.vigil.meet(site)
    signature = site, input.shape, target.shape, target.dtype
    fits = not rejection and (signature in session.passed or loss_accepts(kind, input, target))
    if not fits or session.vigil.patience > 0:
        declare_running_forwards(frame)
        prediction = session.table.value_of(input)
        call = LossCall(site, name, kind, prediction, session.table.value_of(target), rejected=bool(rejection))
        _read_values(call, target, args)
        session.vigil.patience -= STEP_CALL if prediction.has(Pass) else SEQUENCE_CALL // 10
        value = score(judging.context(name, site, rejection), call, isinstance(result, Exception) or not result.dim())
        if not isinstance(result, Exception):
            session.table.label(result, value)
    if fits:
        session.passed.add(signature)
    return fits


def _read_values(call: LossCall, target: Tensor, args: tuple[Any, ...]) -> None:
    if call.kind == "ctc":
        lengths = args[2]
        call.count = lengths.numel() if is_ordinary(lengths) else len(items_of(lengths) or ()) or None
    elif call.has_soft_targets and call.input.rank > 2:
        call.sums_to_one = samples.may_be_distributions_along_axis_1(target, call.site)
    elif any(source.input.has(Sampled) for source in call.input.all(Pass)):
        call.target_sample = samples.corner(target, call.target, call.site)


def _backward(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        result = caller.call(func, args, kwargs)
    except RuntimeError as error:
        if any(phrase in str(error) for phrase in _FREED_GRAPH):
            with Barrier():
                _examine_backward(frame, args, error)
        raise
    session.updates.note_gradients()
    if session.vigil.patience > 0:
        with Barrier():
            _examine_backward(frame, args, None)
    else:
        session.vigil.end_untraced_step()
    if session.vigil.patience <= 0 and not session.vigil.has_slept:
        session.vigil.has_slept = True
        with Barrier():
            for guard in session.listening_guards:
                guard.admit_gaps()
    return result


def _examine_backward(frame: FrameType, args: tuple[Any, ...], freed_graph: RuntimeError | None) -> None:
    if is_recording_a_graph():
        return
    site, loss = session.sites.user_site(frame), derive((), session.table.abstract(args[:1]))
    backward(judging.context("backward", site, freed_graph), Backward(site, loss, bool(freed_graph)))
    session.vigil.end_traced_step(loss)
    for listener in session.listeners:
        listener.tally.glimpsed.update(dict.fromkeys(mark.site for mark in loss.all(Glimpsed)))


def _gradients(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = caller.call(func, args, kwargs)
    session.updates.note_gradients()
    return result


HANDLERS: dict[Any, Callable[..., Any]] = {getattr(functional, name): _loss for name in LOSSES}
HANDLERS |= {Tensor.backward: _backward, torch.autograd.backward: _backward, torch.autograd.grad: _gradients}
