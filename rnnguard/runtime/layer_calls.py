"""Calls of recurrent layers, as events.

A plain layer is run whole with the mode set aside, which is fast. A subclass, a hook or a direct `forward` may change
what reaches torch's own `forward`, so there the call is picked up from inside that frame.
"""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from rnnguard.algebra.axes import factors, fresh
from rnnguard.algebra.events import LayerCall, State
from rnnguard.algebra.layers import Layer
from rnnguard.algebra.marks import Pass, Reported, Tokens
from rnnguard.algebra.ops.sequences import recur
from rnnguard.algebra.values import Other, Packed, Value
from rnnguard.runtime import samples, table
from rnnguard.runtime.annotations import fingerprint
from rnnguard.runtime.faults import Barrier
from rnnguard.runtime.forwards import declare_inputs, declare_running_forwards
from rnnguard.runtime.layer_records import record_of, settings_of
from rnnguard.runtime.session import SEQUENCE_CALL, STEP_CALL, is_recording_a_graph, session
from rnnguard.runtime.signatures import layer_accepts
from rnnguard.runtime.sites import SourceSite, user_site
from rnnguard.runtime.spots import Spot
from rnnguard.runtime.torch_private import NOTE, frame_notes, has_forward_hooks, layer_arguments
from rnnguard.runtime.tracer import trace

FORWARDS = {kind.forward for kind in (nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell)}
_KERNELS = {f"{name}{suffix}" for name in ("rnn_tanh", "rnn_relu", "gru", "lstm") for suffix in ("", "_cell")}

Outcome = tuple[Value | None, list[Value]]  # the output, and the final states


def is_plain(module: nn.Module) -> bool:
    return type(module).forward in FORWARDS and "forward" not in module.__dict__ and not has_forward_hooks(module)


def run_whole(module: nn.Module, call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    input = args[0] if args else kwargs.get("input")
    state = args[1] if len(args) > 1 else kwargs.get("hx")
    caller = sys._getframe(2)
    try:
        result = call(*args, **kwargs)
    except Exception:
        with Barrier():
            if input is not None:
                _examine(module, input, state, caller, rejected=True)
        raise
    record = record_of(module)
    if session.patience <= 0 and _quick_signature(module, input, state, caller) in record.passed:
        return result
    with Barrier():
        if outcome := _examine(module, input, state, caller, rejected=False):
            _label_result(result, outcome)
    return result


def _quick_signature(module: nn.Module, input: Any, state: Any, caller: FrameType) -> Hashable:
    """For the commonest calls, written out: this is all that a Cell loop pays while the tracer sleeps."""
    if type(input) is Tensor and not input.is_nested:
        if state is None:
            return caller.f_lasti, module.training, input.shape
        if type(state) is Tensor:
            return caller.f_lasti, module.training, input.shape, state.shape
        if type(state) is tuple and len(state) == 2 and type(state[0]) is type(state[1]) is Tensor:
            return caller.f_lasti, module.training, input.shape, state[0].shape, state[1].shape
    return None


def _examine(module: nn.Module, input: Any, state: Any, caller: FrameType, rejected: bool | None) -> Outcome | None:
    """Check the contract and, if that fails or the tracer is awake, judge the call. `rejected`: None if not yet run."""
    tensor = input.data if isinstance(input, PackedSequence) else input
    is_ordinary = isinstance(tensor, Tensor) and table.has_plain_shape(tensor)
    if is_recording_a_graph() or not (is_ordinary or (rejected and not isinstance(tensor, Tensor))):
        return None
    record, site = record_of(module), user_site(caller)
    slept = session.patience <= 0
    session.meet((record.identity, site, module.training))
    batch_size = int(input.batch_sizes[0]) if isinstance(input, PackedSequence) else None
    signature = batch_size, fingerprint(tensor), fingerprint(state)
    fits = not rejected and (signature in record.passed or layer_accepts(settings_of(module), input, state))
    fits = fits and (rejected is False or _suits_weights(module, tensor, state))
    if fits:
        record.passed.add(signature)
        if quick := _quick_signature(module, input, state, caller):
            record.passed.add(quick)
    outcome = None
    if not fits or session.patience > 0:
        declare_running_forwards(caller)
        declare_inputs(module, tensor, site)
        layer = settings_of(module, site.callee, with_weights=rejected is not False)
        given = _input(input, site, layer, explained=slept and site in session.explained)
        call = LayerCall(site, layer, given, _state(state), _is_autocast(tensor), site in record.worked_at)
        call.rejected = not fits if rejected is None else rejected
        call.may_carry = record.has_carried or not call.worked_before
        outcome = _judge(call)
        record.has_carried = record.has_carried or outcome[1][0].all(Pass)[-1].carried
    if fits:
        record.worked_at.add(site)
    return outcome


def _suits_weights(module: nn.Module, input: Tensor, state: Any) -> bool:
    weight = next(module.parameters(recurse=False), input)
    given = [input, *(state if isinstance(state, tuple | list) else [] if state is None else [state])]
    return all(each.device == weight.device and (each.dtype == weight.dtype or _is_autocast(each)) for each in given)


def _judge(call: LayerCall) -> Outcome:
    is_step = call.layer.is_cell or not factors(call.time_and_batch[:1])
    session.patience -= STEP_CALL if is_step else SEQUENCE_CALL
    output, states = recur(session.context("recur", call.site, call.rejected), call)
    for watch in session.watches:
        watch.tally.add(call, states[0])
    return output, states


def _is_autocast(tensor: object) -> bool:
    kind = tensor.device.type if isinstance(tensor, Tensor) else "cpu"
    return torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)


def _placed(tensor: Tensor) -> Value:
    value = table.value_of(tensor)
    value.device = str(tensor.device)
    return value


def _input(input: Any, site: SourceSite, layer: Layer, explained: bool) -> Value | Packed | Other:
    if isinstance(input, PackedSequence) and not layer.is_cell:
        return Packed(_placed(input.data), int(input.batch_sizes[0]))
    if not isinstance(input, Tensor):
        return Other(type(input).__name__)
    value = _placed(input)
    if not layer.is_cell and not value.has(Tokens) and not value.has(Pass):
        sample = samples.corner(input, value, site)
        value = value.marked(sample) if sample else value
    return value.marked(Reported(site)) if explained else value


def _state(state: Any) -> State:
    if isinstance(state, tuple | list):
        return tuple(_placed(part) if isinstance(part, Tensor) else Other(type(part).__name__) for part in state)
    return _placed(state) if isinstance(state, Tensor) else None if state is None else Other(type(state).__name__)


def _label_result(result: Any, outcome: Outcome) -> None:
    output, states = outcome
    if output is not None:
        sequence, result = result
        table.label(sequence.data if isinstance(sequence, PackedSequence) else sequence, output)
    for tensor, value in zip(result if isinstance(result, tuple) else (result,), states, strict=True):
        table.label(tensor, value)


@dataclass
class _Progress:
    """How far one call has come in a layer's `forward`."""

    outcome: Outcome | None = None
    batch_at: int | None = None  # where `forward` adds the batch axis to an unbatched input
    is_past_kernel: bool = False


def inside_forward(spot: Spot, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    notes = frame_notes(frame)
    if (progress := notes.get(NOTE)) is None:
        progress = notes[NOTE] = _Progress()
        with Barrier():
            _enter(frame, progress)
    if progress.is_past_kernel and progress.outcome:
        return trace(spot, frame, func, args, kwargs)
    result = spot.call(func, args, kwargs)
    if getattr(func, "__name__", "") in _KERNELS:
        progress.is_past_kernel = True
        if progress.outcome:
            with Barrier():
                _label_kernel(result, progress.outcome, progress.batch_at)
    return result


def _enter(frame: FrameType, progress: _Progress) -> None:
    module, input, state = layer_arguments(frame)
    is_cell = isinstance(module, nn.RNNCellBase)
    is_unbatched = isinstance(input, Tensor) and input.dim() == (1 if is_cell else 2)
    progress.batch_at = None if not is_unbatched else 0 if is_cell or module.batch_first else 1
    progress.outcome = _examine(module, input, state, frame, rejected=None)


def _label_kernel(result: Any, outcome: Outcome, batch_at: int | None) -> None:
    output, states = outcome
    placed = [(output, batch_at)] if output else []
    placed += [(state, 1 if output else 0) for state in states]
    for tensor, (value, at) in zip(result if isinstance(result, tuple) else (result,), placed, strict=True):
        if batch_at is not None and value.layout:
            value = value.view((*value.dims[:at], fresh(1), *value.dims[at:]))
        table.label(tensor, value)
