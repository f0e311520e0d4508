"""The axis rules' checks of attention: its layout, its heads, its positional table and the shapes of its masks."""

from collections.abc import Iterator
from dataclasses import replace

from rnnguard.algebra.attention import AttentionCall, DotProductAttention, Numbered, Product
from rnnguard.algebra.axes import Axis, Cut, Dim, factors, holds, show_layout, size_of, sole
from rnnguard.algebra.events import LinearCall
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.evidence.usage import runs_along
from rnnguard.algebra.history import Use
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.sizes import Size, all_equal, any_differ, differ, equal, multiply, show, show_shape
from rnnguard.algebra.specs.attention import FUNCTION, Look
from rnnguard.algebra.values import Value
from rnnguard.rules import rg101_batch_time_swap as swap
from rnnguard.rules import rg102_scrambled_reshape, rg103_wrong_axis, rg104_input_features, rg605_attention_mask
from rnnguard.rules.other_data import weighed
from rnnguard.rules.phrases import built, has_axes, how_known, severity_of
from rnnguard.rules.registry import Depth, Diagnosis
from rnnguard.rules.swaps import severity_of_swap, swap_evidence


def _position(call: AttentionCall, name: str) -> int | None:
    at = call.spec.parameters.split().index(name)
    return at if at < len(getattr(call.site.node, "args", ())) else None


@swap.RULE.on(AttentionCall, Depth.LAYOUT)
def swapped(call: AttentionCall) -> Iterator[Diagnosis]:
    for name, value in call.sequences().items():
        time, batch = call.time_and_batch(name)
        if not sole(batch) and not _is_looked_at(call, time):
            continue  # queries do not see each other, so they may be samples
        axis = swap_evidence(time, batch, stateful=name != call.spec.query)
        # What nothing shows to be samples may be a set, such as agents. The loss shows if any layer relates the steps.
        may_be_set = not any(each.evidence(Role.BATCH) for each in time)
        if axis and not (may_be_set and any(runs_along(each, axis) for each in value.all(Pass))):
            is_plain = sole(time) and sole(batch) and not may_be_set
            severity = severity_of_swap(axis, call.site, batch) if is_plain else "advice"
            found = swap.swapped(call.site, call.layer, value.dims, axis, severity)
            yield weighed(replace(found, argument=_position(call, name)), Use(call.site, time, batch), call.history)
        elif lower := _crossed_layer(call, value, time, batch):
            why = f"it comes straight from {lower.layer.name} at {lower.site}, which expects {lower.layer.expects}"
            found = swap.swapped(call.site, call.layer, value.dims, time[0], "advice", why)
            yield replace(found, argument=_position(call, name))


def _is_looked_at(call: AttentionCall, time: Dim) -> bool:
    keys = {look.key for look in call.spec.looks} & call.sequences().keys()
    return any(holds([call.time_and_batch(key)[0]], time[0]) for key in keys)


def _crossed_layer(call: AttentionCall, value: Value, time: Dim, batch: Dim) -> Pass | None:
    for lower in value.all(Pass)[-1:] if sole(time) and sole(batch) else ():
        is_crossed = holds([lower.batch], time[0]) and holds([lower.time], batch[0])
        if is_crossed and lower.layer.batch_first is (not call.layer.batch_first):
            return lower
    return None


@swap.RULE.on(DotProductAttention, Depth.LAYOUT)
def across_samples(call: DotProductAttention) -> Diagnosis | None:
    steps = sole(call.query.dims[-2])
    claim = steps and steps.evidence(Role.BATCH, Strength.NAMES)
    if not steps or not claim or not any(axis.role is Role.TIME for axis in factors(call.query.dims[:-2])):
        return None
    return Diagnosis(
        call.site,
        f"`{FUNCTION}` reads the batch axis as time",
        has_axes(call.query),
        (how_known(steps), "it attends along the last axis but one, and expects (batch, heads, time, feature)"),
        "move the time axis there, with `transpose` or `permute`",
        "warning" if claim.holds_anywhere else "advice",
        argument=0,
    )


def _is_of_features(axis: Axis) -> bool:
    """One of the parts into which only the features were cut, as heads are."""
    return axis.piece is not None and [each.used_as for each in axis.piece.cut.original] == [Role.FEATURE]


@rg103_wrong_axis.RULE.on(DotProductAttention, Depth.LAYOUT)
def across_heads(call: DotProductAttention) -> Diagnosis | None:
    if call.query.rank != 4:
        return None
    _, steps, heads, width = map(sole, call.query.dims)
    if not (steps and heads and width) or steps.role is not Role.TIME or not all(map(_is_of_features, (heads, width))):
        return None
    return Diagnosis(
        call.site,
        f"`{FUNCTION}` attends across the heads instead of time",
        has_axes(call.query),
        (how_known(steps), "it expects (batch, heads, time, feature), so no step sees another"),
        "after splitting the heads, call `.transpose(1, 2)` on the query, the key and the value",
        "warning",
        argument=0,
    )


@rg102_scrambled_reshape.RULE.on(Product, Depth.AXES)
def split_heads(product: Product) -> Diagnosis | None:
    for axis in factors(dim for each in product.operands for dim in each.dims[-2:]):
        if not (piece := axis.piece) or len(piece.cut.sizes) != 3 or piece.position != 1:
            continue
        *_, features = originals = piece.cut.original
        is_split = features.used_as is Role.FEATURE and differ(features.size, piece.cut.sizes[-1])
        if is_split and len(originals) > 1 and piece.mimics is originals[-2]:
            help = "split only the features, then move the heads: `.view(batch, -1, heads, size).transpose(1, 2)`"
            note = f"in the product at {product.site}, each head holds pieces of a few steps, not a part of every step"
            return _heads(piece.cut, "splits", note, help)
    return None


@rg102_scrambled_reshape.RULE.on(LinearCall, Depth.ORIGIN)
def merged_heads(call: LinearCall) -> Diagnosis | None:
    piece = call.input.dims[-1][0].piece
    if not piece or len(piece.cut.original) != 3 or len(piece.cut.sizes) != 2:
        return None
    heads, steps, width = piece.cut.original
    if not _is_of_features(heads) or not _is_of_features(width) or not equal(steps.size, piece.cut.sizes[0]):
        return None
    note = f"each row that the linear layer at {call.site} gets holds several steps of one head"
    return _heads(piece.cut, "merges", note, "put the heads back beside the features first, with `.transpose(1, 2)`")


def _heads(cut: Cut, verb: str, note: str, help: str) -> Diagnosis:
    label = f"turns {show_layout(cut.before)} into {show_shape(cut.after)}"
    return Diagnosis(cut.site, f"this reshape mixes the steps as it {verb} the heads", label, (note,), help, "warning")


@rg103_wrong_axis.RULE.on(AttentionCall, Depth.LAYOUT)
def positions(call: AttentionCall) -> Iterator[Diagnosis]:
    for name, value in call.sequences().items():
        time, batch = call.time_and_batch(name)
        for table in value.all(Numbered):
            if holds([batch], table.axis) and holds([time], table.across) and not table.axis.evidence(Role.TIME):
                claim = table.axis.evidence(Role.BATCH, Strength.USAGE)
                first = holds(table.layout[:1], table.axis)
                cut = "`table[:x.size(1)]`" if first else "`table[:x.size(0)].unsqueeze(1)`"
                help = f"lay a (length, feature) table along the other axis, as {cut}"
                yield Diagnosis(
                    table.site,
                    "this table of positions numbers the samples instead of the steps",
                    f"is added to axes {show_layout(table.layout)}",
                    (how_known(table.axis), f"{call.layer.name} at {call.site} takes that axis for the batch"),
                    help if claim else f"{help}; or, if the table is right, change the layer's `batch_first`",
                    severity_of(claim) if claim else "advice",
                    layer=call.layer,
                )


@rg104_input_features.RULE.on(AttentionCall, Depth.SIZES)
def width(call: AttentionCall) -> Diagnosis | None:
    name, due = call.spec.query, call.layer.input_size
    query = call.tensor(name)
    if not query or query.rank not in (2, 3) or not isinstance(due, int) or not isinstance(query.shape[-1], int):
        return None
    if query.shape[-1] == due or call.rejected is False:
        return None
    is_elsewhere = due in query.shape[1:-1]
    return Diagnosis(
        call.site,
        f"{call.layer.name} takes {due} features, and is given {query.shape[-1]}",
        has_axes(query),
        (built(call.layer, f"to expect {call.layer.expects}"),),
        "move the features to the last axis" if is_elsewhere else f"project the input with `nn.Linear(..., {due})`",
        argument=_position(call, name),
        layer=call.layer,
    )


@rg605_attention_mask.RULE.on(AttentionCall, Depth.SIZES)
def mask_shapes(call: AttentionCall) -> Iterator[Diagnosis]:
    for look in call.spec.looks:
        if {look.query, look.key} <= call.sequences().keys():
            yield from filter(None, (_padding_mask(call, look), _step_mask(call, look)))


def _padding_mask(call: AttentionCall, look: Look) -> Diagnosis | None:
    if not (mask := call.tensor(look.padding_mask)):
        return None
    time, batch = call.time_and_batch(look.key)
    due = size_of(batch), size_of(time)
    is_crossed = mask.rank == 2 and all(
        sole(dim) and holds([other], dim[0]) and not holds([own], dim[0])
        for dim, own, other in zip(mask.dims, (batch, time), (time, batch), strict=True)
    )
    if not is_crossed and (call.rejected is False or not any_differ(mask.shape, due)):
        return None
    help = "give it one row for each sample, with one entry for each key"
    if is_crossed or all_equal(mask.shape, due[::-1]):
        help = "transpose the mask with `.T`: it has the batch first in either layout"
        help += "" if call.layer.batch_first else "\nif the input has the batch first too, pass `batch_first=True`"
    return _mask(call, look.padding_mask, mask, f"(batch, time) = {show_shape(due)}", help)


def _step_mask(call: AttentionCall, look: Look) -> Diagnosis | None:
    if not (mask := call.tensor(look.mask)):
        return None
    (queries, batch), (keys, _) = call.time_and_batch(look.query), call.time_and_batch(look.key)
    plane: tuple[Size, ...] = size_of(queries), size_of(keys)
    stack = multiply(size_of(batch), call.heads), *plane
    if call.rejected and any_differ(mask.shape, plane) and any_differ(mask.shape, stack):
        due = f"(time, time) = {show_shape(plane)}, or (batch * heads, time, time) = {show_shape(stack)}"
        help = f"size it from the time axis, as in `x.size({int(bool(call.layer.batch_first))})`"
        if all_equal(mask.shape, (size_of(batch), plane[1])):
            help = f"pass a mask of padding as `{look.padding_mask}`"
        return _mask(call, look.mask, mask, due, help)
    rows = factors(mask.dims[:1]) if mask.rank == 3 else []
    is_tiled = len(rows) == 2 and equal(rows[0].size, call.heads) and not rows[0].role
    # Only rows that came with the data can differ from sample to sample.
    if not is_tiled or not rows[1].order or not equal(rows[1].size, size_of(batch)):
        return None
    help = f"repeat each sample's mask in place, with `.repeat_interleave({show(call.heads)}, dim=0)`"
    found = _mask(call, look.mask, mask, "all the heads of the first sample, then those of the next", help)
    return replace(found, message=f"most heads of {call.layer.name} get another sample's mask")


def _mask(call: AttentionCall, name: str, mask: Value, due: str, help: str) -> Diagnosis:
    return Diagnosis(
        call.site,
        f"`{name}` does not fit the input of {call.layer.name}",
        f"the mask {has_axes(mask)}",
        (f"it should hold {due}", built(call.layer, f"to expect {call.layer.expects}")),
        help,
        "warning",
        argument=_position(call, name),
        layer=call.layer,
    )
