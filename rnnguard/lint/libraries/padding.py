"""Where the source shows padding, and the layers and losses that are given it."""

from rnnguard.algebra.axes import Dim, size_of, sole
from rnnguard.algebra.events import LayerCall, LossCall
from rnnguard.algebra.marks import Pick
from rnnguard.algebra.origins import Padding
from rnnguard.algebra.padding import Contact, MetPadding, Padded, padding_along
from rnnguard.algebra.sizes import Formula, Size
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Obj, Unknown, plain
from rnnguard.lint.tensors.windows import start_of

IGNORED_BY_DEFAULT = -100


def of_sequences(machine: Machine, call: Call, result: Value, parts: tuple[Obj, ...], batch_first: bool) -> Value:
    """For the result of `pad_sequence`."""
    if (
        _are_equally_long(parts)
        or result.shape[not batch_first] == 1
        or call.get(3, "padding_side", "right") != "right"
    ):
        return result
    fill = plain(call.get(2, "padding_value", 0))
    return result.marked(Padded(machine.site(call.node), result.dims[batch_first][0], fill)).made_by(Padding.BATCH)


def _are_equally_long(parts: tuple[Obj, ...]) -> bool:
    """One symbol may stand for the length of any sentence, so it counts only for the windows or rows of one whole."""
    lengths = {_length(part) for part in parts}
    if len(lengths) != 1 or None in lengths:
        return False
    return isinstance(lengths.pop(), int) or _is_window(parts[-1]) or _is_row(parts[-1])


def _is_window(part: Obj) -> bool:
    return isinstance(part, Value | Unknown) and isinstance(start_of(part), Formula)


def _is_row(part: Obj) -> bool:
    if not isinstance(part, Value):
        return False
    return any(isinstance(pick.index, Formula) and part.dims[0] in pick.layout for pick in part.all(Pick))


def _length(part: Obj) -> Size:
    if isinstance(part, Value):
        return part.shape[0] if part.rank else None
    return part.rows.size if isinstance(part, Unknown) and part.rows else None


def of_unpacked(machine: Machine, call: Call, result: Value, batch_first: bool) -> Value:
    if result.shape[not batch_first] == 1:
        return result
    return result.marked(Padded(machine.site(call.node), result.dims[batch_first][0], 0, is_unpacked=True))


def after_layer(call: LayerCall, output: Value | None, states: list[Value]) -> tuple[Value | None, list[Value]]:
    time: Dim = call.time_and_batch[0]
    if not output or not call.padded or not sole(time) or not (padded := padding_along(call.padded, time)):
        return output, states
    if call.layer.bidirectional:
        met = MetPadding(call.site, padded, Contact.BACKWARD_DIRECTION, call.layer.name)
        return output.marked(met), [each.marked(met) for each in states]
    if call.layer.bidirectional is None:
        return output, states
    return output, [each.marked(MetPadding(call.site, padded, Contact.FINAL_STATE, call.layer.name)) for each in states]


def before_loss(loss: LossCall, given: dict[str, Obj]) -> None:
    if loss.kind == "ctc" or any(given.get(name) is not None for name in ("ignore_index", "weight")):
        return
    for dim in loss.target.dims:
        padded = size_of(dim) != 1 and padding_along(loss.target, dim)
        if padded and isinstance(padded.fill, int | float) and padded.fill != IGNORED_BY_DEFAULT:
            loss.target = loss.target.marked(MetPadding(loss.site, padded, Contact.LOSS, f"`{loss.name}`"))
