"""An index, pooling, softmax or concatenation meant for time or layers hits the batch, or the reverse.

## Why it hurts

`out[-1]` is the last step of a time-first output, but the last sample of a batch-first one; `h_n` has its layers first
whatever `batch_first` says. When two sizes are equal, or the loss broadcasts, the wrong choice raises nothing, and each
prediction is made from other samples. A table of positions that is added along the batch is the same mistake, and so
is `table[:, x.size(1)]` without the colon of a slice: each gives every step of a sample the same position. A softmax
over the last axis of (batch, time, 1) scores makes every weight 1, and one over the queries of an
attention gives weights that do not add up to 1.

## Wrong

```python
batch_size = seq_len = 8
x, y = torch.randn(batch_size, seq_len, 2), torch.randn(batch_size, 1)
gru, head = nn.GRU(2, 16, batch_first=True), nn.Linear(16, 1)
out, _ = gru(x)
loss = F.mse_loss(head(out[-1]), y)
```

## Right

```python
batch_size = seq_len = 8
x, y = torch.randn(batch_size, seq_len, 2), torch.randn(batch_size, 1)
gru, head = nn.GRU(2, 16, batch_first=True), nn.Linear(16, 1)
out, _ = gru(x)
loss = F.mse_loss(head(out[:, -1]), y)
```

## Limits

Working across the batch is often meant, for logging or in a contrastive loss. It is reported only when the time or
layers axis was there to be hit instead, and the result reaches a loss or `backward()`. The rule also reports a
prediction that is made from the first step alone.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnnguard.algebra.attention import (
    AttentionCall,
    DotProductAttention,
    NormalisedAt,
    PositionsAdded,
    RowAdded,
    SamplesNumbered,
    TableRejected,
    Weighing,
    Weights,
)
from rnnguard.algebra.axes import (
    Layout,
    factors,
    holds,
    is_part_of_features,
    show_layout,
    sole,
)
from rnnguard.algebra.events import Backward, LossCall
from rnnguard.algebra.evidence.claims import Role, Strength
from rnnguard.algebra.evidence.usage import (
    compares_statistics,
    shifted_axes,
)
from rnnguard.algebra.experiments import MixingFault, SampleMixing
from rnnguard.algebra.marks import (
    BatchHit,
    FirstStep,
    Flipped,
    Misaligned,
    Normalised,
    Pass,
    Pick,
    Start,
    Unweighted,
)
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import differ, equal, is_many, show
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.algebra.values import Value
from rnnguard.rules.mixing_phrases import mixing_diagnosis
from rnnguard.rules.phrases import has_axes, how_known, severity_of
from rnnguard.rules.registry import Depth, Diagnosis, Mistake, Rule, RunMisses
from rnnguard.rules.repairs import axes

RULE = Rule(
    "RG103",
    "wrong-axis",
    __doc__,
    Mistake.AXIS_ORDER,
    repair_order=6,
    needs_targets=False,
    run_misses=RunMisses.WITH_ANY_UNKNOWN_LAYOUT,
)

_ALL_ONES = "an axis of size 1, so every weight is 1"
_VERBS = {
    "index": "this index picks from",
    "pooling": "this reduces",
    "softmax": "this softmax runs over",
    "flip": "this reverses",
    "shift": "this slice shifts",
}


# After RG101: where the layer itself is the wrong way round, the index after it is usually right.
@RULE.on(LossCall, Depth.LAYOUT)
def at_loss(loss: LossCall) -> Iterator[Diagnosis]:
    yield from (_hit(hit, loss.site) for hit in loss.input.all(BatchHit) if _spoils(hit, loss))
    if before_layer := _shifted_batch(loss) or _reversed_batch(loss):
        yield _hit(before_layer, loss.site)
    if softmax := _misplaced_softmax(loss):
        yield softmax
    if not loss.handwritten:
        yield from _whatever_the_loss(loss.input, loss.site)


@RULE.on(LossCall, Depth.REST)
def first_step(loss: LossCall) -> Iterator[Diagnosis]:
    for first in loss.input.all(FirstStep):
        is_own_target = any(not differ(pick.index, 0) for pick in loss.target.all(Pick))
        if not is_own_target and not loss.is_supposed and first.source.start is Start.BLANK:
            at = next(at for at, dim in enumerate(first.layout) if dim[0].used_as is Role.TIME)
            yield Diagnosis(
                first.site,
                f"this index takes the first step of {first.source.layer.name}, which has read nothing else",
                f"applied to axes {show_layout(first.layout)}",
                (f"no later step reaches the loss at {loss.site}",),
                f"take the last step, as in `[{':, ' * at}-1]`",
                "warning",
            )


@RULE.on(Backward, Depth.LAYOUT)
def at_backward(call: Backward) -> Iterator[Diagnosis]:
    return _whatever_the_loss(call.loss, call.site)


def _whatever_the_loss(value: Value, site: Site) -> Iterator[Diagnosis]:
    for hit in value.all(BatchHit):
        claim = hit.hit.evidence(Role.BATCH, Strength.STRUCTURE)
        weighs_samples = hit.action == "softmax" and claim and claim.holds_anywhere and _weighs_steps(hit)
        if hit.action in ("lookup", "flip") or weighs_samples:
            yield _hit(hit, site)
    for clash in value.all(Misaligned):
        yield _hit(clash.cause, site) if clash.cause else _clash(clash, site)
    for total in value.all(Unweighted):
        at = next(at for at, dim in enumerate(total.softmax.layout) if holds([dim], total.steps))
        yield _softmax(total.softmax, _ALL_ONES, at, site)
    for each in value.all(SamplesNumbered):
        yield _numbers_samples(each.added, f"the result is trained on at {site}")


def _shifted_batch(loss: LossCall) -> BatchHit | None:
    """Each sample is trained to predict the next sample."""
    for source in loss.input.all(Pass):
        time, batch, shift = sole(source.time), sole(source.batch), shifted_axes(source, loss)
        if not time or not batch or not shift or shift[0].track is not batch.track or not shift[1].window:
            continue
        claim = batch.evidence(Role.BATCH)
        if (
            claim
            and claim.holds_anywhere
            and holds(loss.input.dims, time)
            and any(time in dim for dim in source.layout)
        ):
            return BatchHit(shift[1].window.site, "shift", batch, time, source.layout)
    return None


def _reversed_batch(loss: LossCall) -> BatchHit | None:
    """Two layers read the same sequences, as the two directions would, but one has the samples reversed."""
    passes = loss.input.all(Pass)
    for source in passes:
        time, batch, flips = sole(source.time), sole(source.batch), source.input.all(Flipped)
        if not time or not batch or len(flips) != 1 or flips[0].axis.track is not batch.track:
            continue
        ahead = (
            each for each in passes if not each.input.has(Flipped) and each.layer.identity != source.layer.identity
        )
        is_paired = any(holds([each.time], time) and holds([each.batch], batch) for each in ahead)
        if is_paired and any(time in dim for dim in source.layout):
            return BatchHit(flips[0].site, "flip", batch._replace(used_as=Role.BATCH), time, source.layout)
    return None


def _weighs_steps(hit: BatchHit) -> bool:
    """Scores for each step of each sample, as in attention or a mixture."""
    return hit.spared.used_as is Role.TIME


def _spoils(hit: BatchHit, loss: LossCall) -> bool:
    rows = loss.input.dims
    if hit.action == "softmax":
        pooled = holds(rows, hit.hit) and not holds(rows, hit.spared)
        return pooled and hit.spared.used_as is Role.TIME and loss.name != "product"
    if holds(rows, hit.hit) or any(axis.role is Role.BATCH for axis in factors(rows)) or not loss.target.rank:
        return False
    if (hit.action == "index" and _is_one_sample(hit, loss)) or compares_statistics(hit, loss):
        return False
    if not holds(rows, hit.spared) and any(equal(axis.size, hit.hit.size) for axis in factors(rows)):
        return False  # the batch may have been put together again out of sight
    # The prediction has lost the batch. That is a mistake if the target still has it.
    first = loss.target.dims[0][0]
    for axis in factors(loss.target.dims):
        if equal(axis.size, hit.hit.size) and (axis.track is hit.hit.track or axis.evidence(Role.BATCH)):
            return True
    if loss.name == "product" or first.role or not equal(first.size, hit.hit.size):
        return False
    return differ(hit.hit.size, hit.spared.size) or hit.index == -1 or hit.spared.used_as is Role.LAYERS


def _is_one_sample(hit: BatchHit, loss: LossCall) -> bool:
    """As in a loop over the samples: the target is one sample's too, or the steps are cut to its length."""
    steps = [axis for axis in factors(loss.input.dims) if axis.track is hit.spared.track]
    if hit.spared.used_as is Role.TIME and any(axis.size != hit.spared.size for axis in steps) and hit.index != -1:
        return True
    picks = loss.target.all(Pick)
    return any(not differ(pick.index, hit.index) and not differ(pick.axis.size, hit.hit.size) for pick in picks)


def _position(layout: Layout, axis: object) -> int:
    return next(at for at, dim in enumerate(layout) if axis in dim)


def _hit(hit: BatchHit, use: Site) -> Diagnosis:
    at = _position(hit.layout, hit.spared)
    spared = "layers" if hit.spared.used_as is Role.LAYERS else "time"
    if hit.action == "lookup":
        message, help = "this lookup has the batch and time indices the wrong way round", "exchange the two indices"
    elif hit.action == "shift":
        message = f"{_VERBS[hit.action]} the batch axis instead of time"
        help = "cut inputs and targets along time, as in `x[:, :-1]` and `x[:, 1:]` where the batch is first"
    elif hit.action == "softmax" and len(factors(hit.layout)) > 2:
        message = f"{_VERBS[hit.action]} the batch axis"
        help = f"name the axis that should add up to one: `dim=-1` for classes or components, `dim={at}` for {spared}"
    else:
        message = f"{_VERBS[hit.action]} the batch axis instead of {spared}"
        index = hit.index if hit.index in (0, -1) else "t"
        example = f"`[{':, ' * at}{index}]`" if hit.index is not None else f"`dim={at}`"
        help = f"use axis {at}, as in {f'`.flip({at})`' if hit.action == 'flip' else example}"
    state = "a final state has its layers first, even with `batch_first=True`" if spared == "layers" else ""
    return Diagnosis(
        hit.site,
        message,
        f"applied to axes {show_layout(hit.layout)}",
        (how_known(hit.hit), state, f"the result is trained on at {use}"),
        help,
        severity_of(hit.hit.evidence(Role.BATCH)),
        fix=axes.spared_axis(hit),
    )


def _clash(clash: Misaligned, use: Site) -> Diagnosis:
    return Diagnosis(
        clash.site,
        "this lines up one tensor's batch axis with the other's time axis",
        f"combines {show_layout(clash.left)} with {show_layout(clash.right)}",
        (how_known(clash.batch), f"the sizes are equal, so nothing is raised; the result is trained on at {use}"),
        "transpose one of them, so that both have the same layout",
        severity_of(clash.batch.evidence(Role.BATCH, Strength.STRUCTURE)),
    )


def _misplaced_softmax(loss: LossCall) -> Diagnosis | None:
    softmaxes = loss.input.all(Normalised)
    for softmax in softmaxes:
        steps = [axis for axis in factors(softmax.layout) if axis.used_as is Role.TIME]
        # One word to attend to, or one component of a mixture, is a choice of size.
        is_chosen = softmax.axis.role is Role.TIME or softmax.axis.window
        if (
            not is_many(softmax.axis.size)
            and not is_chosen
            and steps
            and not softmax.log
            and not holds(loss.input.dims, steps[0])
        ):
            return _softmax(softmax, _ALL_ONES, _position(softmax.layout, steps[0]), loss.site)
    if loss.class_position is None or not softmaxes:
        return None
    classes, last = loss.input.dims[loss.class_position][0], softmaxes[-1]
    if classes.used_as is not Role.FEATURE or any(softmax.axis.track is classes.track for softmax in softmaxes):
        return None
    if (
        last.axis.used_as in (Role.BATCH, Role.TIME)
        and holds(last.layout, classes)
        and holds(loss.input.dims, last.axis)
    ):
        at = next(at for at, dim in enumerate(last.layout) if holds([dim], classes))
        return _softmax(last, f"the {last.axis.used_as} axis instead of the classes", at, loss.site)
    return None


def _softmax(softmax: Normalised, fault: str, at: int, use: Site) -> Diagnosis:
    return Diagnosis(
        softmax.site,
        f"this softmax runs over {fault}",
        f"applied to axes {show_layout(softmax.layout)}",
        (how_known(softmax.axis) if is_many(softmax.axis.size) else "", f"the result is trained on at {use}"),
        f"pass `dim={at}`",
        "warning",
        fix=axes.softmax_along(softmax, at),
    )


@RULE.on(DotProductAttention, Depth.LAYOUT)
def across_heads(call: DotProductAttention) -> Diagnosis | None:
    if call.query.rank != 4:
        return None
    _, steps, heads, width = map(sole, call.query.dims)
    if (
        not (steps and heads and width)
        or steps.role is not Role.TIME
        or not all(map(is_part_of_features, (heads, width)))
    ):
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


@RULE.on(AttentionCall, Depth.LAYOUT)
def positions(call: AttentionCall) -> Iterator[Diagnosis]:
    for name, value in call.sequences().items():
        time, batch = call.time_and_batch(name)
        for table in value.all(PositionsAdded):
            if not holds([batch], table.axis) or not holds([time], table.across) or table.axis.evidence(Role.TIME):
                continue
            if table.axis.evidence(Role.BATCH, Strength.USAGE) or not table.needs_evidence:
                use = f"{call.layer.name} at {call.site} takes that axis for the batch"
                yield replace(_numbers_samples(table, use), layer=call.layer)


def _numbers_samples(table: PositionsAdded, use: str) -> Diagnosis:
    claim = table.axis.evidence(Role.BATCH, Strength.USAGE)
    cut = "`table[:x.size(1)]`" if holds(table.layout[:1], table.axis) else "`table[:x.size(0)].unsqueeze(1)`"
    help = f"lay a (length, feature) table along the other axis, as {cut}"
    return Diagnosis(
        table.site,
        "this table of positions numbers the samples instead of the steps",
        f"is added to axes {show_layout(table.layout)}",
        (how_known(table.axis), use),
        help if claim else f"{help}; or, if the table is right, change the layer's `batch_first`",
        severity_of(claim) if claim else "advice",
    )


@RULE.on(Weighing, Depth.LAYOUT)
def weights_along_another_axis(event: Weighing) -> Diagnosis | None:
    weights, dims = event.weights.all(Weights)[-1], event.weights.dims
    softmax, (samples, *_, queries, keys) = weights.softmax, weights.scores.layout
    summed, has_same_rank = [dims[at] for at in event.summed], len(dims) == len(softmax.layout)
    if not is_many(softmax.axis.size) or not any(holds([queries, keys], axis) for axis in factors(summed)):
        return None
    positions = [each.position for each in event.weights.all(NormalisedAt) if has_same_rank]
    if holds([samples[:1]], softmax.axis) and not holds([*summed, queries, keys], softmax.axis):
        fault = "the samples instead of the keys"
    elif (*positions, *event.summed) in ((-1, -2), (-2, -1)):
        fault = "the queries instead of the keys"
    else:
        return None
    at = (event.summed[0] if has_same_rank else -1) % len(softmax.layout)
    note = f"the product at {event.site} sums over the keys, along which these weights do not add up to 1"
    return replace(_softmax(softmax, fault, at, event.site), notes=(note,))


@RULE.on(TableRejected, Depth.LAYOUT)
def turned_table(event: TableRejected) -> Diagnosis:
    return Diagnosis(
        event.site,
        "the two terms of this sum have their steps along different axes",
        f"adds {show_layout(event.table.dims)} to {show_layout(event.data.dims)}",
        ("they would fit with the first two axes of one of them exchanged",),
        "give a table of positions the shape (1, time, feature) if the batch is first, and (time, 1, feature) if not",
    )


@RULE.on(RowAdded, Depth.LAYOUT)
def one_position(event: RowAdded) -> Diagnosis:
    return Diagnosis(
        event.pick.site,
        "this index takes one row of the table, so every step gets the same position",
        f"applied to axes {show_layout(event.pick.layout)}",
        (f"row {show(event.pick.index)} is added all along {show_layout(event.data.dims)} at {event.site}",),
        "take one row for each step, with a colon before the length, as in `table[:, :x.size(1)]`",
        "warning",
    )


@RULE.on(SampleMixing, Depth.ORIGIN)
def reordered(event: SampleMixing) -> Diagnosis | None:
    if (event.at_site or event.in_output.fault) is not MixingFault.REORDERED:
        return None
    help = "after sorting by length, undo it with `order.argsort()`, or pack with `enforce_sorted=False`"
    return mixing_diagnosis(event, "leaves the samples in another order", help, "reorders the batch")


@RULE.on(SampleMixing, Depth.REST)
def mixed(event: SampleMixing) -> Diagnosis:
    return mixing_diagnosis(event, "mixes samples", "apply this along the time or feature axis, not the batch axis")
