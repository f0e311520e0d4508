"""Repairs of a layer's input."""

from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.sizes import equal
from rnnguard.rules.edits import Edits, Source, Unclear, repair, require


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
