"""A `view` or `reshape` stands where a transpose was needed, and mixes samples or steps.

## Why it hurts

`view` and `reshape` keep the entries in their order and only cut them anew. The result has the wanted shape, so
nothing is raised, but each of its rows holds pieces of several samples, or of several steps. The same happens when
the heads of an attention are split or merged without a transpose, and when a convolution's (channels, height, width) is
given the sizes (patches, channels).

## Wrong

```python
gru, head = nn.GRU(8, 16, batch_first=True, bidirectional=True), nn.Linear(32, 3)
x, y = torch.randn(6, 9, 8), torch.randint(3, (6,))
_, h_n = gru(x)
loss = F.cross_entropy(head(h_n.view(6, -1)), y)
```

## Right

```python
gru, head = nn.GRU(8, 16, batch_first=True, bidirectional=True), nn.Linear(32, 3)
x, y = torch.randn(6, 9, 8), torch.randint(3, (6,))
_, h_n = gru(x)
loss = F.cross_entropy(head(h_n.transpose(0, 1).reshape(6, -1)), y)
```

## Limits

A reshape is reported when it only exchanges sizes and the result is trained on, or when an axis that merely has the
size of an old one is used in that one's place: by a layer, by a loss, or beside the real batch axis.
Regrouping steps, moving an axis of size 1, a reshape that is undone later, and the skew or relative shift of attention
scores are all fine. With equal sizes, the way that the sizes are written must show the intent. Reshaping fresh noise
does no harm, and gets only advice.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rnnguard.algebra.attention import AttentionCall, Product, Weighed
from rnnguard.algebra.axes import Axis, Cut, Dim, Piece, factors, holds, is_part_of_features, show_layout, size_of
from rnnguard.algebra.events import (
    Alignment,
    Backward,
    ConvolutionCall,
    Event,
    LayerCall,
    LinearCall,
    LossCall,
    PackCall,
)
from rnnguard.algebra.evidence.claims import Kind, Role
from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.experiments import MixingFault, SampleMixing
from rnnguard.algebra.marks import AssumedRank, Exchanged, Folded, Pass
from rnnguard.algebra.origins import Created
from rnnguard.algebra.sizes import Formula, Size, differ, equal, multiply, product, show, show_shape
from rnnguard.rules.mixing_phrases import mixing_diagnosis
from rnnguard.rules.phrases import how_known
from rnnguard.rules.registry import Certainty, Depth, Diagnosis, Mistake, Rule, RunMisses
from rnnguard.rules.repairs import reshapes


def _certainty(event: Event) -> Certainty:
    """With a single layer, or a decoder's single step, such a reshape mixes nothing."""
    is_assumed = any(value.has(AssumedRank) for value in event.values())
    cuts = {axis.piece.cut for value in event.values() for dim in value.layout or () for axis in dim if axis.piece}
    unsure = [(axis, cut) for cut in cuts for axis in cut.original if _may_be_one(axis.size)]
    if is_assumed and any(axis.used_as is Role.TIME and axis.size not in cut.sizes for axis, cut in unsure):
        return Certainty.NONE
    if any(axis.used_as is Role.LAYERS for axis, _ in unsure):
        return Certainty.ADVICE
    return Certainty.WARNING if _mimics_a_weak_axis(event) else Certainty.FULL


def _may_be_one(size: Size) -> bool:
    """As where each symbol stands for 1."""
    return isinstance(size, Formula) and sum(coefficient for _, coefficient in size) <= 1


def _mimics_a_weak_axis(event: Event) -> bool:
    """A run cannot follow names and windows through lists and arrays, and without them it only warns."""
    layouts = (
        layout for value in event.values() for layout in (value.layout, *(each.layout for each in value.all(Pass)))
    )
    pieces = (axis.piece for layout in layouts for axis in factors(layout or ()) if axis.piece)
    claims = (piece.mimics.track.claim for piece in pieces if piece.mimics and not piece.mimics.used_as)
    return any(claim and claim.kind.severity != "error" and claim.kind is not Kind.LOADER for claim in claims)


RULE = Rule(
    "RG102",
    "scrambled-reshape",
    __doc__,
    Mistake.AXIS_ORDER,
    repair_order=2,
    certainty=_certainty,
    needs_targets=False,
    run_misses=RunMisses.ALWAYS,
)


def _mimicking(dim: Dim, role: Role) -> Axis | None:
    return next((a for a in dim if a.piece and a.piece.mimics and a.piece.mimics.role is role), None)


def _channels_put_last(features: Dim) -> Axis | None:
    """As when (channels, height, width) is given the sizes (patches, channels)."""
    axis = _mimicking(features, Role.FEATURE)
    if not axis or not axis.piece or len(features) != 1 or axis.piece.position != len(axis.piece.cut.sizes) - 1:
        return None
    channels, *behind = axis.piece.cut.original
    is_first = channels is axis.piece.mimics and channels.used_as is Role.FEATURE
    return axis if is_first and behind and not any(equal(each.size, axis.size) for each in behind) else None


def _sequence_input(time: Dim, batch: Dim, features: Dim) -> Axis | None:
    """The axis of a layer's input that stands in for an old one, with its size but not its entries."""
    if axis := _mimicking(batch, Role.BATCH):
        return axis  # (batch, time) viewed as (time, batch)
    if (axis := _mimicking(features, Role.FEATURE)) and axis.piece and axis.piece.cut.original[0].role is Role.BATCH:
        return axis  # (batch, channels, periods, skip) viewed as (periods, batch * skip, channels)
    if axis := _channels_put_last(features):
        return axis
    return time[0] if len(time) == 1 and time[0].piece and _are_false_steps(time[0].piece, batch + features) else None


def _are_false_steps(piece: Piece, beside: Dim) -> bool:
    """Steps may be regrouped on purpose, so a size that matches an old one is not enough."""
    if not piece.mimics or piece.mimics.role in (Role.BATCH, Role.FEATURE):
        return False  # 8 steps of 4 features, grouped into 4 steps of 8
    cut = piece.cut
    passed = cut.original[: cut.original.index(piece.mimics)]
    if piece.position == 0 and any(axis.used_as is Role.FEATURE for axis in passed):
        return True  # (channels, height, time) viewed as (time, channels * height)
    if piece.position > 0 and len(cut.original) > 2 and cut.original[0].role is Role.BATCH:
        return True  # (batch, time, nodes) viewed as (batch * nodes, time)
    others = (axis.piece.mimics for axis in beside if axis.piece and axis.piece.cut is cut)
    return not cut.computed and any(other and other.role is not Role.TIME for other in others)  # two sizes exchanged


@RULE.on(LayerCall, Depth.AXES)
def at_layer(call: LayerCall) -> Diagnosis | None:
    time, batch = call.time_and_batch
    use = f"{call.layer.name} at {call.site}"
    if call.padded and (axis := _sequence_input(time, batch, call.padded.dims[-1])):
        found = _scrambled(axis, use)
        # No order spoils noise, unless it turns out to have targets.
        return replace(found, severity="advice") if found and call.padded.origin is Created.FILLED else found
    for name, state in call.batched_states:
        if state.origin is Created.FILLED:
            continue  # zeros or noise, which no order can spoil
        if (axis := _mimicking(state.dims[-2], Role.BATCH)) and not holds([batch], axis):
            return _scrambled(axis, f"{use}, through {name},")
    return None


@RULE.on(AttentionCall, Depth.AXES)
def at_attention(call: AttentionCall) -> Diagnosis | None:
    for value in call.sequences().values():
        if value.origin is not Created.FILLED and (axis := _channels_put_last(value.dims[-1])):
            return _scrambled(axis, f"{call.layer.name} at {call.site}")
    return None


@RULE.on(PackCall, Depth.AXES)
def at_packing(call: PackCall) -> Diagnosis | None:
    dims = call.input.dims
    axis = _sequence_input(*call.time_and_batch, dims[-1] if len(dims) > 2 else ())
    return _scrambled(axis, f"the packing at {call.site}") if axis else None


@RULE.on(ConvolutionCall, Depth.AXES)
def at_convolution(call: ConvolutionCall) -> Diagnosis | None:
    batch, channels, *_ = call.input.dims
    axis = _mimicking(channels, Role.FEATURE) or _mimicking(batch, Role.BATCH)
    if axis and axis.piece and any(each.used_as is Role.TIME for each in axis.piece.cut.original):
        return None if axis.piece.cut.computed else _scrambled(axis, f"the convolution or pooling at {call.site}")
    return None


@RULE.on(LinearCall, Depth.AXES)
def at_linear(call: LinearCall) -> Diagnosis | None:
    """The layer combines a row's entries, so undoing the reshape afterwards no longer helps."""
    *rows, (features, *_) = call.input.dims
    axis = _mimicking(tuple(factors(rows)), Role.BATCH)
    if axis and axis.piece and features.piece and features.piece.cut is axis.piece.cut:
        return _scrambled(axis, f"the linear layer at {call.site}")
    if _channels_put_last(call.input.dims[-1]):
        return _scrambled(features, f"the linear layer at {call.site}")
    if _mimicking((features,), Role.FEATURE) and features.piece and not features.piece.cut.computed:
        has_steps = any(each.used_as is Role.TIME for each in features.piece.cut.original)
        return _scrambled(features, f"the linear layer at {call.site}") if has_steps else None
    return None


@RULE.on(Alignment, Depth.AXES)
def beside_the_batch(event: Alignment) -> Diagnosis | None:
    for axis, other in (event.axes, event.axes[::-1]):
        real = axis.piece and axis.piece.mimics
        if real and real.track is other.track and other.role is Role.BATCH:
            return _scrambled(axis, f"the operation at {event.site}")
    return None


@RULE.on(LossCall, Depth.AXES)
def at_loss(loss: LossCall) -> Diagnosis | None:
    use = f"the loss at {loss.site}"
    at = loss.class_position
    if at is not None and (axis := _mimicking(loss.input.dims[at], Role.FEATURE)):
        return _scrambled(axis, use)
    left, right = (tuple(factors(rows)) for rows in loss.rows)
    if _cuts(left) == _cuts(right) or _may_be_cut_alike(loss):
        return None  # the pairs still belong together
    axis = _mimicking(left, Role.BATCH) or _mimicking(right, Role.BATCH)
    noise = (source.layout for source in loss.input.all(Pass) if source.input.origin is Created.FILLED)
    return _scrambled(axis, use) if axis and not any(holds(dims, axis) for dims in noise) else None


@RULE.on(LossCall, Depth.AXES)
def noise_with_targets(loss: LossCall) -> Iterator[Diagnosis]:
    for source in loss.input.all(Pass):
        axis = source.input.origin is Created.FILLED and _sequence_input(source.time, source.batch, source.layout[-1])
        has_targets = axis and axis.piece and any(holds(loss.target.dims, each) for each in axis.piece.cut.original)
        if axis and has_targets and (found := _scrambled(axis, f"{source.layer.name} at {source.site}")):
            yield found


@RULE.on(LossCall, Depth.AXES)
def layers_among_rows(loss: LossCall) -> Diagnosis | None:
    rows, targets = (product(map(size_of, dims)) for dims in loss.rows)
    for fold in loss.input.all(Folded):
        if (
            holds(loss.rows[0], fold.layers)
            and differ(rows, targets)
            and equal(rows, multiply(targets, fold.layers.size))
        ):
            is_two_way = any(source.layer.bidirectional for source in loss.input.all(Pass))
            last = "`torch.cat([h_n[-2], h_n[-1]], dim=1)`" if is_two_way else "`h_n[-1]`"
            return Diagnosis(
                fold.site,
                "this reshape makes a sample of each layer's final state",
                f"applied to axes {show_layout(fold.before)}",
                (f"so the loss at {loss.site} gets {show(fold.layers.size)} predictions for each target",),
                f"take the last layer's state instead, with {last}",
            )
    return None


# Last, because what the other checks say of the same reshape is more exact.
@RULE.on(Backward, Depth.AXES)
@RULE.on(LossCall, Depth.AXES)
def exchanged_sizes(event: LossCall | Backward) -> Iterator[Diagnosis]:
    for mark in event.values()[0].all(Exchanged):
        if isinstance(event, LossCall) and (event.target.has(Exchanged) or _may_be_cut_alike(event)):
            return  # the pairs still belong together
        originals = mark.piece.piece.cut.original if mark.piece.piece else ()
        may_be_single = any(axis.used_as is Role.LAYERS and not differ(axis.size, 1) for axis in originals)
        if not may_be_single and (found := _scrambled(mark.piece, f"the code that leads to the loss at {event.site}")):
            yield replace(found, severity="warning")


def _may_be_cut_alike(loss: LossCall) -> bool:
    """Both sides of a loss that pairs entries are written with the same reshape, though one could not be followed."""
    if loss.kind != "pointwise" or loss.rejected is not None:
        return False
    sides = loss.site.node.args[:2] if isinstance(loss.site.node, ast.Call) else []
    calls = [each for each in sides if isinstance(each, ast.Call) and name_of(each.func) in ("view", "reshape")]
    if len(calls) == 2 and len({tuple(map(ast.unparse, each.args)) for each in calls}) == 1:
        return True
    first_axes = (side.dims[0][0] for side in (loss.input, loss.target) if side.rank)
    made = (axis for axis in first_axes if not axis.piece and not axis.used_as and axis.track.claims)
    return any(all(claim.kind is Kind.NAMED_IN_RESHAPE for claim in axis.track.claims) for axis in made)


def _cuts(axes: Dim) -> list[object]:
    """How the axes were cut, if they were."""
    return [(a.piece.position, a.size) if a.piece and a.piece.mimics else None for a in axes]


def _scrambled(axis: Axis, use: str) -> Diagnosis | None:
    if not axis.piece or not (real := axis.piece.mimics):
        return None
    cut = axis.piece.cut
    if earlier := next((each for each in cut.original if each.piece and each.piece.mimics), None):
        return _scrambled(earlier, use)  # this reshape only inherits the mistake
    mixed = "samples" if any(each.role is Role.BATCH for each in cut.original) else "the entries of different axes"
    layers = (each for each in cut.original if each.used_as is Role.LAYERS)
    noun = "the batch" if real.role is Role.BATCH else f"the {real.role} axis" if real.role else "one of the old axes"
    return Diagnosis(
        cut.site,
        f"this reshape mixes {mixed}, because it does not move axes",
        f"turns {show_layout(cut.before)} into {show_shape(cut.after)}",
        (
            f"{use} takes the new axis of size {show(axis.size)} for {noun}, but it holds other entries",
            how_known(real),
            *(f"this happens when `{each.size}` is over 1" for each in layers if _may_be_one(each.size)),
        ),
        _help(cut, real),
        "error" if real.role else "warning",
        fix=reshapes.move_axes(cut),
    )


def _help(cut: Cut, real: Axis) -> str:
    before, after = [size_of(dim) for dim in cut.before], list(cut.after)
    source = next((at for at, dim in enumerate(cut.before) if dim == (real,)), None)
    if source is None:
        order = ", ".join(f"{each.role}={show(each.size)}" if each.role else show(each.size) for each in cut.original)
        return f"unfold in the order of the entries, ({order}), and then move the axes with `transpose` or `permute`"
    if Counter(before) == Counter(after) and len(set(before)) == len(before):
        return f"use `.permute({', '.join(str(before.index(size)) for size in after)})` instead"
    if after.count(real.size) == 1 and len(cut.original) <= 3:
        place = -1 if after[-1] == real.size else after.index(real.size)
        if place % len(before) != source:
            return f"move the axis first, with `.movedim({source}, {place})`, and then use `reshape`"
    return "move the axes with `transpose` or `permute` first, and reshape only to join or split neighbours"


@RULE.on(Product, Depth.AXES)
def split_heads(product: Product) -> Diagnosis | None:
    for axis in factors(dim for each in product.operands for dim in each.dims[-2:]):
        if not (piece := axis.piece) or len(piece.cut.sizes) != 3 or piece.position != 1:
            continue
        *_, features = originals = piece.cut.original
        is_split = features.used_as is Role.FEATURE and _is_part(piece.cut.sizes[-1], features.size)
        if is_split and len(originals) > 1 and piece.mimics is originals[-2]:
            help = "split only the features, then move the heads: `.view(batch, -1, heads, size).transpose(1, 2)`"
            note = f"in the product at {product.site}, each head holds pieces of a few steps, not a part of every step"
            return _heads(piece.cut, "splits", note, help)
    return None


def _is_part(size: Size, whole: Size) -> bool:
    """With symbols, the number of heads may be 1, but the code is written for more."""
    return differ(size, whole) or (isinstance(whole, Formula) and not equal(size, whole))


@RULE.on(LinearCall, Depth.ORIGIN)
def merged_heads(call: LinearCall) -> Diagnosis | None:
    piece = call.input.dims[-1][0].piece
    if (
        not piece
        or len(piece.cut.original) < 3
        or len(piece.cut.sizes) < 2
        or piece.position + 1 < len(piece.cut.sizes)
    ):
        return None
    *_, heads, steps, width = piece.cut.original
    are_heads = len(piece.cut.sizes) == 2 and is_part_of_features(heads) and is_part_of_features(width)
    # Numbers may be equal by chance, and symbols not.
    is_attended = (
        isinstance(steps.size, Formula) and call.input.has(Weighed) and not equal(width.size, piece.cut.sizes[-1])
    )
    if not (are_heads or is_attended) or not equal(steps.size, piece.cut.sizes[-2]):
        return None
    note = f"each row that the linear layer at {call.site} gets holds several steps of one head"
    return _heads(piece.cut, "merges", note, "put the heads back beside the features first, with `.transpose(1, 2)`")


def _heads(cut: Cut, verb: str, note: str, help: str) -> Diagnosis:
    label = f"turns {show_layout(cut.before)} into {show_shape(cut.after)}"
    return Diagnosis(cut.site, f"this reshape mixes the steps as it {verb} the heads", label, (note,), help, "warning")


@RULE.on(SampleMixing, Depth.LAYOUT)
def shown(event: SampleMixing) -> Diagnosis | None:
    if event.at_site is not MixingFault.SCATTERED:
        return None
    help = "move axes with `transpose` or `permute`; `view` and `reshape` only cut the same memory anew"
    return mixing_diagnosis(event, "deals each sample out over other samples' rows", help)
