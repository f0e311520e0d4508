"""Repairs of a layer's layout and of its input."""

from rnnguard.algebra.axes import size_of
from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import equal
from rnnguard.algebra.specs.layers import Layer
from rnnguard.rules.edits import Edits, Source, Unclear, argument, repair, repair_of_model, require

_BATCH_FIRST_AT = {"RNN": 5, "GRU": 4, "LSTM": 4, "pack_padded_sequence": 2, "pad_packed_sequence": 1}


@repair_of_model
def batch_first(site: Site, function: str, value: bool) -> Edits:
    """Set it in a call of `function`."""
    return _batch_first(site, function, value)


def _batch_first(site: Site, function: str, value: bool) -> Edits:
    source = Source(site)
    require(name_of(source.call.func) == function and function in _BATCH_FIRST_AT)
    return source.with_keyword("batch_first", _BATCH_FIRST_AT[function], value)


def _flipped(layer: Layer) -> Edits:
    """The output keeps its shape, so the code after the layer goes on as it was written."""
    if layer.built is None or layer.batch_first is None:
        raise Unclear
    return _batch_first(layer.built, layer.class_name, not layer.batch_first)


@repair_of_model
def other_layout(call: LayerCall) -> Edits:
    require(not call.worked_before)  # the earlier calls may need the layout that it has
    # Where the layer only disagrees with its state or with another layer, either of the two may be the wrong one.
    time, batch = call.time_and_batch
    require(any(axis.evidence(Role.BATCH) for axis in time) or any(axis.evidence(Role.TIME) for axis in batch))
    steps = size_of(time)
    for _, state in call.batched_states:
        require(equal(state.shape[1], steps) or not equal(state.shape[1], call.batch_size))
    return _flipped(call.layer)


@repair_of_model
def other_layout_after(done: Pass) -> Edits:
    """The state is no longer known. Whether it still fits can be checked only where the sizes are numbers."""
    has_numbers = all(isinstance(size_of(dim), int) for dim in done.layout)
    require(has_numbers or argument(Source(done.site).call, 1, "hx") is None)
    return _flipped(done.layer)


@repair
def channels_last(call: LayerCall) -> Edits:
    """A convolution gives (batch, channels, time). For a time-first layer, the code after it might expect either."""
    value = call.padded
    if not value or value.rank != 3:
        raise Unclear
    require(call.layer.batch_first and not call.worked_before)
    require(value.dims[1][0].used_as is Role.FEATURE and equal(value.shape[1], call.layer.input_size))
    require(value.dims[2][0].used_as is not Role.FEATURE and not value.dims[0][0].evidence(Role.TIME))
    source = Source(call.site)
    return source.append(source.argument(0, "input"), ".transpose(1, 2)")


@repair
def input_as_float(call: LayerCall) -> Edits:
    """Whole numbers without a batch axis may well be token ids, which want an embedding."""
    require(call.layer.dtype in ("float32", None) and call.is_batched and not call.layer.is_cell)
    require(call.padded and call.padded.dtype != "float32" and call.padded.device in (None, call.layer.device))
    source = Source(call.site)
    return source.append(source.argument(0, "input"), ".float()")
