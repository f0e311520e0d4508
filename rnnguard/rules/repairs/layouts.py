"""Repairs of a swap of batch and time: for the whole layer if all its uses agree, or else for the one call."""

import ast

from rnnguard.algebra.axes import size_of
from rnnguard.algebra.events import LayerCall, PackCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.history import History, Use
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import equal
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value
from rnnguard.rules.edits import Edits, Source, Unclear, argument, integer, repair, repair_of_model, require
from rnnguard.rules.repairs.calls import EXCHANGES, WrittenCall, WrittenLayer
from rnnguard.rules.swaps import features_misplaced

_BATCH_FIRST_AT = {"RNN": 5, "GRU": 4, "LSTM": 4, "pack_padded_sequence": 2, "pad_packed_sequence": 1}
_EXCHANGE = ".transpose(0, 1)"


def _batch_first(site: Site, function: str, value: bool) -> Edits:
    source = Source(site)
    require(name_of(source.call.func) == function and function in _BATCH_FIRST_AT)
    return source.with_keyword("batch_first", _BATCH_FIRST_AT[function], value)


@repair_of_model
def packed_the_other_way(call: PackCall) -> Edits:
    require(not features_misplaced(call.input.dims, call.time_and_batch[1]))
    require(_written(call.site).has_one_layout)
    return _batch_first(call.site, "pack_padded_sequence", not call.batch_first)


@repair_of_model
def unpacked_as(site: Site, batch_first: bool) -> Edits:
    return _batch_first(site, "pad_packed_sequence", batch_first)


@repair
def added_on_the_other_side(site: Site) -> Edits:
    source = Source(site)
    require(name_of(source.call.func) == "unsqueeze")
    given = [*source.call.args, *(each.value for each in source.call.keywords)]
    require(given and integer(given[-1]) in (0, 1))
    return source.replace(given[-1], "0" if integer(given[-1]) else "1")


@repair_of_model
def other_layout(call: LayerCall) -> Edits:
    require(not call.worked_before)  # the earlier calls may need the layout that it has
    # Where the layer only disagrees with its state or with another layer, either of the two may be the wrong one.
    time, batch = call.time_and_batch
    require(any(axis.evidence(Role.BATCH) for axis in time) or any(axis.evidence(Role.TIME) for axis in batch))
    steps = size_of(time)
    for _, state in call.batched_states:
        require(equal(state.shape[1], steps) or not equal(state.shape[1], call.batch_size))
    return _unswapped(Use(call.site, time, batch), call.layer, call.padded, call.history)


@repair_of_model
def other_layout_after(done: Pass) -> Edits:
    """The state is no longer known. Whether it still fits can be checked only where the sizes are numbers."""
    has_numbers = all(isinstance(size_of(dim), int) for dim in done.layout)
    require(has_numbers or argument(Source(done.site).call, 1, "hx") is None)
    return _unswapped(Use(done.site, done.time, done.batch), done.layer, done.input, done.history)


def is_layout_relied_on(use: Use, layer: Layer, history: History) -> bool:
    """Whether another call of the layer has been shown to be right, or transposes its own input for it."""
    try:
        call = _written(use.site)
        return bool(history.shown_by) or any(each.exchanges_more_than(call) for each in _others(call, layer))
    except Unclear:
        return bool(history.shown_by)


def _unswapped(use: Use, layer: Layer, input: Value | None, history: History) -> Edits:
    if layer.built is None or layer.batch_first is None or input is None:
        raise Unclear
    require(not features_misplaced(input.dims, use.batch))  # it would be wrong the other way round too
    disagreeing = [each for each in history.uses.values() if not each.agrees_with(use)]
    if is_layout_relied_on(use, layer, history):
        require(all(each.site != use.site for each in disagreeing))
        return _transposed(_written(use.site), int(layer.batch_first))
    require(not disagreeing)
    if use.site.node is not None:  # or a library makes the call, and it has no text
        call = _written(use.site)
        require(call.has_one_layout and all(each.agrees_with(call) for each in _others(call, layer)))
    # The output keeps its shape, so the code after the layer goes on as it was written.
    return _batch_first(layer.built, layer.class_name, not layer.batch_first)


def _transposed(call: WrittenCall, time_at: int) -> Edits:
    """The code after the call shows whether it counts on the layer's layout, or on the input's."""
    given, outputs = call.input, call.outputs
    if given is None or outputs is None:
        raise Unclear
    require(call.has_one_layout and not (isinstance(given, ast.Call) and name_of(given.func) in EXCHANGES))
    taken = set(map(call.time_at, outputs))
    require(taken <= {time_at} or taken == {1 - time_at})
    moved = [given] if taken <= {time_at} else [given, *outputs]
    return tuple(edit for node in moved for edit in call.source.append(node, _EXCHANGE))


def _written(site: Site) -> WrittenCall:
    source = Source(site)
    if not isinstance(source.node, ast.Call):
        raise Unclear
    return WrittenCall(source, source.node)


def _others(call: WrittenCall, layer: Layer) -> list[WrittenCall]:
    """In the file or cell of the call, and in that where the layer is built."""
    if layer.built is None:
        raise Unclear
    built = Source(layer.built)
    return [other for source in (call.source, built) for other in WrittenLayer(built, call).other_calls(source)]
