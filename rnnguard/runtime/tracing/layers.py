"""Calls of recurrent layers, as events. They are taken at torch's own `forward`, past any subclass or hook."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn.utils.rnn import PackedSequence

from rnnguard.algebra.axes import factors
from rnnguard.algebra.events import LayerCall, State
from rnnguard.algebra.history import LONGEST_CHANCE_RUN
from rnnguard.algebra.marks import Pass, Sampled, Start, Tokens
from rnnguard.algebra.ops.sequences import recur
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Other, Packed, Value
from rnnguard.runtime import judging
from rnnguard.runtime.contracts.annotations import fingerprint
from rnnguard.runtime.contracts.forwards import declare_inputs, declare_running_forwards
from rnnguard.runtime.contracts.torch_calls import layer_accepts
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.layer_records import RECURRENT, LayerRecord
from rnnguard.runtime.state.sites import SourceSite
from rnnguard.runtime.state.table import is_ordinary, items_of
from rnnguard.runtime.torch_private import UnseenByModes, hide_from_compiler, own_parameters
from rnnguard.runtime.tracing import samples
from rnnguard.runtime.tracing.containers import tensors_in

FORWARDS = [kind.forward for kind in (nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell)]


def forward(original: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    input = args[1] if len(args) > 1 else kwargs.get("input")
    state = args[2] if len(args) > 2 else kwargs.get("hx")
    try:
        result = original(*args, **kwargs)
    except Exception as error:
        if input is not None:
            isolated(_examine, args[0], input, state, None, error)
        raise
    if session.vigil.listening > 0 or _quick_signature(args[0], input, state) not in session.passed:
        isolated(_examine, args[0], input, state, result, None)
    return result


def _quick_signature(module: nn.Module, input: Any, state: Any) -> Hashable:
    """For the commonest calls, written out: this is all that a Cell loop pays while the tracer sleeps."""
    # A lookout tells of any new line, which then need not be found.
    site = None if (lookout := session.lookout) and lookout.is_armed else session.sites.user_site()
    call = session.layers.of(module).likeness, site, module.training, torch.is_grad_enabled()
    with UnseenByModes():
        if type(input) is not Tensor or input.is_nested:
            return call if type(input) is PackedSequence and state is None else None
        if state is None:
            return call, input.shape
        if type(state) is Tensor:
            return call, input.shape, state.shape
        if type(state) is tuple and len(state) == 2 and type(state[0]) is type(state[1]) is Tensor:
            return call, input.shape, state[0].shape, state[1].shape
    return None


def _examine(module: Any, input: Any, state: Any, result: Any, rejection: Exception | None) -> None:
    """Check the contract and, if that fails or the tracer is awake, judge the call."""
    tensor = input.data if type(input) is PackedSequence else input
    if is_recording_a_graph():
        return
    states = list(tensors_in(state))
    if not all(map(is_ordinary, [*tensors_in(tensor), *states])):
        session.note_blind_spot("a layer call on a tensor that is nested, sparse, or of a class with sizes of its own")
        return
    record, site = session.layers.of(module), session.sites.user_site()
    session.vigil.meet((record.likeness, site, module.training, torch.is_grad_enabled()))
    may_be_turn = session.vigil.patience > 0 and not rejection and type(input) is Tensor
    if may_be_turn and session.loops.repeat_turn((record, site), input, states, list(tensors_in(result))):
        session.vigil.count_layer_call((record.likeness, site), True, torch.is_grad_enabled())
        return
    signature = record.likeness, _sizes_that_matter(module, input, state), fingerprint(state)
    fits = signature in session.passed or layer_accepts(session.layers.settings(module), input, state)
    if rejection and fits and _suits_weights(module, tensor, state):
        return  # out of memory, or the like
    fits = fits and not rejection
    if fits:
        _remember(signature, _quick_signature(module, input, state))
        _wake_for_exchanged_sizes(module, record, site, input)
    if not fits or session.vigil.patience > 0:
        declare_running_forwards()
        declare_inputs(module, tensor, site)
        layer = session.layers.settings(module, site.callee, with_weights=bool(rejection))
        call = LayerCall(site, layer, _input(input, site, layer), _state(state), _is_autocast(tensor))
        call.history, call.rejected = record.history, bool(rejection)
        labels = _judge(module, call, result, rejection)
        if may_be_turn and call.start is Start.CARRIED and _is_step(call):
            session.loops.note_turn((record, site), input, states, labels)


def _sizes_that_matter(module: Any, input: Any, state: Any) -> Hashable:
    """To the contract. The length never does, and without a state the batch size does not."""
    if type(input) is PackedSequence and is_ordinary(input.data):
        return "packed", state is not None and _packed_batch_size(input), input.data.shape[1:], input.data.dtype
    if not _is_batch_of_sequences(module, input):
        return fingerprint(input)
    return "padded", state is not None and _steps_and_batch(module, input)[1], input.shape[2], input.dtype


def _is_batch_of_sequences(module: nn.Module, input: Any) -> bool:
    return isinstance(module, nn.RNNBase) and type(input) is Tensor and input.dim() == 3


def _steps_and_batch(module: Any, input: Tensor) -> tuple[int, ...]:
    return input.shape[1::-1] if module.batch_first else input.shape[:2]


def _packed_batch_size(input: Any) -> int | None:
    return int(input.batch_sizes[0]) if type(input) is PackedSequence else None


def _remember(*signatures: Hashable) -> None:
    for signature in filter(None, signatures):
        session.passed.add(signature)


def _wake_for_exchanged_sizes(module: Any, record: LayerRecord, site: SourceSite, input: Any) -> None:
    """A line that has long been right may get the other layout: then an earlier batch size shows up as the length."""
    if _is_batch_of_sequences(module, input):
        steps, batch = _steps_and_batch(module, input)
        history = record.history
        if history.is_exchanged(steps, batch) or (batch not in history.batch_sizes and steps in history.batch_sizes):
            session.vigil.meet((record.likeness, site, "exchanged", steps))
        if session.vigil.patience <= 0:
            history.note_sizes(steps, batch)


def _suits_weights(module: nn.Module, input: Tensor, state: Any) -> bool:
    weight = next(iter(own_parameters(module).values()), input)
    given = tensors_in((input, state))
    return all(each.device == weight.device and (each.dtype == weight.dtype or _is_autocast(each)) for each in given)


def _is_step(call: LayerCall) -> bool:
    return call.layer.is_cell or not factors(call.time_and_batch[:1])


def _judge(module: nn.Module, call: LayerCall, result: Any, rejection: Exception | None) -> list[Value]:
    """Returns the labels of the result's tensors."""
    place = session.layers.of(module).likeness, call.site
    session.vigil.end_loops()
    session.vigil.count_layer_call(place, _is_step(call), torch.is_grad_enabled())
    guards = [guard for guard in session.listening_guards if guard.covers({call.layer.identity}, set())]
    tallies = [listener.tally for listener in (*session.watches, *guards)]
    for tally in tallies:
        tally.has_evaluated |= not (module.training and torch.is_grad_enabled())
    output, states = recur(judging.context("recur", call.site, rejection), call)
    for tally in tallies:
        tally.add(states[0], isinstance(call.input, Packed))
    if 1 < call.history.idle_calls <= LONGEST_CHANCE_RUN:
        session.vigil.meet((place, call.history.idle_calls))  # until it is clear whether the layer ever recurs
    tensors = list(tensors_in(result))
    if isinstance(call.input, Packed) and result:
        tensors.insert(0, result[0].data)
    labels = list(map(session.table.label, tensors, [output, *states] if output else states))
    session.log_axes(None, tensors)
    return labels


def _is_autocast(tensor: Any) -> bool:
    kind = tensor.device.type if is_ordinary(tensor) else "cpu"
    return torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)


def _placed(item: Any) -> Value | Other:
    if not is_ordinary(item):
        return Other(type(item).__name__)
    value = session.table.value_of(item)
    value.device = str(item.device)
    return value


def _input(input: Any, site: SourceSite, layer: Layer) -> Value | Packed | Other:
    if type(input) is PackedSequence and not layer.is_cell and isinstance(data := _placed(input.data), Value):
        return Packed(data, _packed_batch_size(input))
    value = _placed(input)
    if isinstance(value, Other) or layer.is_cell or value.has(Sampled) or value.has(Tokens) or value.has(Pass):
        return value
    return value.marked(*samples.of_input(input, value, site))


def _state(state: Any) -> State:
    if (parts := items_of(state)) is not None:
        return tuple(map(_placed, parts))
    return None if state is None else _placed(state)


def note_mode(module: nn.Module) -> None:
    """After `train()` or `eval()`: wakes the tracer before the model's first operation in another mode."""
    session.vigil.meet((session.layers.of(module).likeness, session.sites.user_site(), "train", module.training))


def note_construction(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
    if not is_dynamo_compiling() and name in ("weight_ih", "weight_ih_l0") and isinstance(module, RECURRENT):
        isolated(_note_place, module)


def _note_place(module: nn.Module) -> None:
    if not own_parameters(module):
        session.layers.of(module).built = session.sites.user_site()


hide_from_compiler(note_construction.__code__)
