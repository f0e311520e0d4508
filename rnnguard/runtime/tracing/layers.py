"""Calls of recurrent layers, as events. They are taken at torch's own `forward`, past any subclass or hook."""

from collections.abc import Hashable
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
from rnnguard.runtime.nested import items_of, tensors_in
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.layer_records import RECURRENT, LayerRecord
from rnnguard.runtime.state.sites import SourceSite
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import hide_from_compiler, own_parameters
from rnnguard.runtime.tracing import restarts, samples

FORWARDS = [kind.forward for kind in (nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell)]


def examine(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    """`result` is the exception, if PyTorch raised one."""
    module, rejection = args[0], result if isinstance(result, Exception) else None
    input = args[1] if len(args) > 1 else kwargs.get("input")
    state = args[2] if len(args) > 2 else kwargs.get("hx")
    session.policy.has_new_sizes = False
    if input is None or is_recording_a_graph():
        return
    states, results = list(tensors_in(state)), [] if rejection else list(tensors_in(result))
    record, site = session.layers.of(module), session.sites.user_site()
    if session.policy.is_tracing:
        restarts.note_state(record, states)
    key, loops = None, session.loops
    if session.policy.is_tracing and results and type(input) is Tensor:
        loops.end_data_loops()
        key = loops.count_model_turn((record, site)) and loops.key_of_layer_call((record, site), input, states)
    if key and loops.repeat(key, results):
        return
    call = _check(module, input, state, site, None if rejection else result, rejection)
    if key and call and call.start is Start.CARRIED and _is_step(call):
        for each in (key, loops.key_of_layer_call((record, site), input, results[-len(states) :])):
            loops.remember(each, results)


def _check(
    module: Any, input: Any, state: Any, site: SourceSite, result: Any, rejection: Exception | None
) -> LayerCall | None:
    """Check the contract and, if that fails or the step is traced, judge the call."""
    tensor, record = input.data if type(input) is PackedSequence else input, session.layers.of(module)
    if not all(map(is_ordinary, [*tensors_in(tensor), *tensors_in(state)])):
        session.note_blind_spot("a layer call on a tensor that is nested, sparse, or of a class with sizes of its own")
        return None
    session.policy.meet((record.likeness, site, module.training, torch.is_grad_enabled()))  # as by `.forward()`
    signature = record.likeness, _sizes_that_matter(module, input, state), fingerprint(state)
    fits = signature in session.passed or layer_accepts(session.layers.settings(module), input, state)
    if rejection and fits and _suits_weights(module, tensor, state):
        return None  # out of memory, or the like
    if fits and not rejection:
        session.passed.add(signature)
        _note_sizes(module, record, site, input)
        if not session.policy.is_tracing:
            return None
    declare_running_forwards()
    declare_inputs(module, tensor, site)
    layer = session.layers.settings(module, site.callee, with_weights=bool(rejection))
    call = LayerCall(site, layer, _input(input, site, layer), _state(state), _is_autocast(tensor))
    call.history, call.rejected = record.history, bool(rejection)
    call.is_training = module.training and torch.is_grad_enabled()
    restarts.read_state(record, call, list(tensors_in(state)), list(tensors_in(result)))
    _judge(module, call, result, rejection)
    return call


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


def _note_sizes(module: Any, record: LayerRecord, site: SourceSite, input: Any) -> None:
    """A line that has long been right may get the other layout: then an earlier batch size shows up as the length."""
    if _is_batch_of_sequences(module, input):
        steps, batch = _steps_and_batch(module, input)
        history = record.history
        if history.is_exchanged(steps, batch) or (batch not in history.batch_sizes and steps in history.batch_sizes):
            session.policy.meet((record.likeness, site, "exchanged", steps))
        if not session.policy.is_tracing:
            history.note_sizes(steps, batch)


def _suits_weights(module: nn.Module, input: Tensor, state: Any) -> bool:
    weight = next(iter(own_parameters(module).values()), input)
    given = tensors_in((input, state))
    return all(each.device == weight.device and (each.dtype == weight.dtype or _is_autocast(each)) for each in given)


def _is_step(call: LayerCall) -> bool:
    return call.layer.is_cell or not factors(call.time_and_batch[:1])


def _judge(module: nn.Module, call: LayerCall, result: Any, rejection: Exception | None) -> None:
    place = session.layers.of(module).likeness, call.site
    session.loops.end_data_loops()
    guards = [guard for guard in session.active_guards if guard.covers({call.layer.identity}, set())]
    logs = [listener.coverage_log for listener in (*session.watches, *guards)]
    for coverage_log in logs:
        coverage_log.has_evaluated |= not (module.training and torch.is_grad_enabled())
    output, states = recur(judging.context("recur", call.site, rejection), call)
    for coverage_log in logs:
        coverage_log.add(states[0], isinstance(call.input, Packed))
    if 1 < call.history.idle_calls <= LONGEST_CHANCE_RUN:
        session.policy.meet((place, call.history.idle_calls))  # until it is clear whether the layer ever recurs
    tensors = list(tensors_in(result))
    if isinstance(call.input, Packed) and result:
        tensors.insert(0, result[0].data)
    for tensor, value in zip(tensors, [output, *states] if output else states, strict=False):
        session.table.label(tensor, value)
    session.log_axes(None, tensors)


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


def note_construction(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
    if not is_dynamo_compiling() and name in ("weight_ih", "weight_ih_l0") and isinstance(module, RECURRENT):
        isolated(_note_place, module)


def _note_place(module: nn.Module) -> None:
    if not own_parameters(module):
        session.layers.of(module).built = session.sites.user_site()


hide_from_compiler(note_construction.__code__)
